// Makes tool calls with the official MCP client, and prints one JSON line for each answer.
// Arguments: the client generation, the depute binary, and the calls as JSON.
import { Client as Client2 } from "@modelcontextprotocol/client";
import { StdioClientTransport as Transport2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Transport1 } from "@modelcontextprotocol/sdk/client/stdio.js";

interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

const [generation, command, calls]: string[] = process.argv.slice(2);
const info = { name: "depute-interop", version: "1" };
const server = { command, args: ["mcp"], env: process.env as Record<string, string> };

async function connect(): Promise<Client1 | Client2> {
  if (generation === "1") {
    const client = new Client1(info);
    await client.connect(new Transport1(server));
    return client;
  }
  const client = new Client2(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
  await client.connect(new Transport2(server));
  return client;
}

const client = await connect();
// Once it has the list, the client holds every answer to its tool's output schema.
await client.listTools();
for (const call of JSON.parse(calls) as Call[]) {
  let progress = 0;
  const options = { timeout: 600_000, onprogress: (): number => progress++ };
  const result = await (client instanceof Client1
    ? client.callTool(call, undefined, options)
    : client.callTool(call, options));
  console.log(JSON.stringify({ ...(result.structuredContent as object), isError: result.isError, progress }));
}
await client.close();
