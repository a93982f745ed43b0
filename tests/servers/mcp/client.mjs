// Uses the fixtures through the official TypeScript client, and prints what it saw as a line of JSON a connection.
// Usage: client.mjs URL COMMAND...; the bearer token is in TOKEN, and the packages are in NODE_PATH.
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const require = createRequire(import.meta.url);
const { Client, SSEClientTransport, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const WATCHED = "test://watched-resource";
const [url, command, ...args] = process.argv.slice(2);
const options = { requestInit: { headers: { authorization: `Bearer ${process.env.TOKEN}` } } };
const transports = {
  http: () => new StreamableHTTPClientTransport(new URL(url), options),
  sse: () => new SSEClientTransport(new URL(url), options),
  stdio: () => new StdioClientTransport({ command, args }),
};

async function use(transport, revision) {
  const modern = revision === "2026-07-28";
  const settings = modern ? { versionNegotiation: { mode: "auto" } } : { supportedProtocolVersions: [revision] };
  const client = new Client({ name: "test", version: "1" }, settings);
  const [heard, progress] = [new Set(), []];
  for (const method of ["notifications/tools/list_changed", "notifications/resources/updated"]) {
    client.setNotificationHandler(method, () => heard.add(method));
  }
  await client.connect(transports[transport]());
  const call = (name, values, more) => client.callTool({ name, arguments: values }, more);
  const { tools } = await client.listTools();
  const everything = await call("everything");
  const label = `${transport} ${revision}`;
  const reported = Promise.withResolvers();
  const held = call("hold", { label }, { onprogress: reported.resolve });
  progress.push((await reported.promise).message === label);
  await Promise.all([call("release", { label }), held]);
  const prompt = await client.getPrompt({ name: "test_prompt_with_arguments", arguments: { arg1: "a", arg2: "b" } });
  await (modern
    ? client.listen({ toolsListChanged: true, resourceSubscriptions: [WATCHED] })
    : client.subscribeResource({ uri: WATCHED }));
  for (let tries = 0; heard.size < 2 && tries < 100; tries++) {
    await call("test_trigger_tool_change");
    await call("touch", { uri: WATCHED });
    await sleep(200);
  }
  const seen = {
    via: `${transport} ${client.getNegotiatedProtocolVersion()}`,
    listed: tools.some((tool) => tool.name === "state"),
    content: everything.content.map((block) => block.type),
    structured: everything.structuredContent,
    progress,
    routed: (await call("routed", { region: "città" })).content[0].text,
    refused: (await call("routed", { region: "x", other: 1 })).isError,
    resource: (await client.readResource({ uri: "test://static-text" })).contents[0].text,
    prompt: prompt.messages[0].content.text,
    heard: [...heard].sort(),
  };
  await client.close();
  return seen;
}

const ways = {
  http: ["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"],
  sse: ["2024-11-05"],
  stdio: ["2024-11-05", "2025-11-25", "2026-07-28"],
};
for (const [transport, revisions] of Object.entries(ways)) {
  for (const revision of revisions) console.log(JSON.stringify(await use(transport, revision)));
}
