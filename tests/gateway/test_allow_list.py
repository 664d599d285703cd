"""Every deploy that uses a tool which the operator's allow-list does not cover says so, with the line to set."""

from tests.console.visitor import ADMIN, Visitor
from tests.support.documents import agent, node, process, tool_server

SHOP, CRM = tool_server("https://shop.test/mcp"), tool_server("https://crm.test/mcp", name="crm")
FLOW = process(agent("first", tools=["shop/get_order"]), agent("second", tools=["shop/refund", "crm/notify"]))


def warnings(world, source):
    issues = world.deploy(source)["compatibilityReport"]["issues"]
    return [(each["path"], f"{each['message']} {each['suggestedResolution']}") for each in issues]


def test_rest_warns_for_the_server_the_process_and_its_callers(world):
    world.setenv("RULITH_AGENT_ALLOWED_TOOLS", "files,shop/get_order")
    world.deploy(CRM)

    [(_, of_server)], [(place, of_process)] = warnings(world, SHOP), warnings(world, FLOW)
    [(_, of_caller)] = warnings(
        world, process(node("call", "call-process", process="flow", outputs={"a": "answer"}), key="caller")
    )

    assert "does not cover shop/reserve, shop/notify, shop/refund," in of_server
    assert (place, of_caller) == ("/flow/nodes/2/tools", of_process)
    assert "`RULITH_AGENT_ALLOWED_TOOLS=files,shop/get_order,shop,crm`" in of_process
    assert warnings(world, process(agent(tools=["shop/get_order"]), key="reader")) == []


def test_an_unchanged_deploy_and_the_pages_go_by_the_list_as_it_is_now(world, client_cli):
    admin, line = Visitor(*ADMIN), "RULITH_AGENT_ALLOWED_TOOLS=shop"
    files = {"shop_yaml": SHOP, "flow_yaml": process(agent(tools=["shop/refund"]))}

    for allowed, is_said in [("", True), ("https://shop.test/mcp", False), ("", True)]:
        world.setenv("RULITH_AGENT_ALLOWED_TOOLS", allowed)
        code, said, _ = client_cli("deploy", "shop.yaml", "flow.yaml", **files)

        assert (code, said.count(line)) == (0, 2 * is_said)
        assert [line in admin.get(path) for path in ("/tool-servers/shop/", "/processes/flow/")] == [is_said] * 2
        assert ("not in the allow-list" in admin.get("/tool-servers/")) == is_said


def test_a_strict_deploy_is_not_refused_for_it_since_remote_workers_have_lists_of_their_own(world):
    files = {"file": ("flow.yaml", process(agent(tools=["shop/get_order"])))}
    world.deploy(tool_server("https://shop.example/mcp"))

    deployed = world.api.http.post("/processes/deploy", params={"strict": True}, files=files)

    assert (deployed.status_code, "RULITH_AGENT_ALLOWED_TOOLS=shop" in deployed.text) == (200, True)
