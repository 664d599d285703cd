// The npm SDK with its default settings. Each line on stdin is a call, and its result is printed as a line.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const headers = { Authorization: `Bearer ${process.env.GATEWAY_TOKEN}`, "Rulith-Session": "npm" };
const client = new Client({ name: "test", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(process.env.GATEWAY_URL), { requestInit: { headers } }));
await client.listTools(); // From now on it checks each result against the tool's output schema.
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
}
await client.close();
