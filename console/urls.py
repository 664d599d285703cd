from django.urls import path

from console.views import credentials, inbox, instance, instances, operations, prices, processes, providers, sign_in

urlpatterns = [
    path("", sign_in.home, name="home"),
    path("sign-in/", sign_in.how_to, name="sign-in"),
    path("sign-in/<str:secret>", sign_in.link, name="sign-in-link"),
    path("sign-out/", sign_in.sign_out, name="sign-out"),
    path("inbox/", inbox.inbox, name="inbox"),
    path("inbox/<uuid:task_id>/", inbox.task_page, name="task"),
    path("files/<uuid:file_id>/", inbox.file, name="file"),
    path("instances/", instances.instances, name="instances"),
    path("instances/<uuid:run_id>/", instance.instance, name="instance"),
    path("instances/<uuid:run_id>/calls/<uuid:call_id>/", instance.call_payloads, name="call"),
    path("processes/", processes.processes, name="processes"),
    path("processes/<str:key>/", processes.process, name="process"),
    path("tool-servers/", processes.servers, name="tool-servers"),
    path("operations/", operations.operations, name="operations"),
    path("settings/providers/", providers.providers, name="providers"),
    path("settings/providers/add/", providers.provider, name="add-provider"),
    path("settings/providers/<str:provider_id>/edit/", providers.provider, name="edit-provider"),
    path("settings/prices/", prices.model_prices, name="prices"),
    path("settings/credentials/", credentials.tool_credentials, name="credentials"),
]
