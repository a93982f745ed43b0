// Drives Chromium for the tests. Each line of input is the body of an async function, as a JSON
// string. Each line of output is {value} or {error}.

import { readFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [tools, width] = process.argv.slice(2);
const require = createRequire(`${tools}/`);
const axeSource = readFileSync(require.resolve("axe-core/axe.min.js"), "utf8");
const isPhone = Number(width) < 600;

const browser = await require("playwright-core").chromium.launch({
  executablePath: "/usr/bin/chromium",
  args: [
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
const context = await browser.newContext({
  viewport: { width: Number(width), height: isPhone ? 740 : 860 },
  isMobile: isPhone,
  hasTouch: isPhone,
  ignoreHTTPSErrors: true,
  permissions: ["clipboard-read", "clipboard-write"],
});
context.setDefaultTimeout(30_000);
const page = await context.newPage();

const errors = [];
const requested = [];
page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
page.on("pageerror", (error) => errors.push(error.message));
page.on("request", (made) => requested.push(made.url()));
page.on("dialog", (dialog) => {
  if (dialog.type() !== "confirm") errors.push(`a dialog: ${dialog.message()}`);
  dialog.accept();
});

const see = (text) => page.getByText(text).filter({ visible: true }).first().waitFor();
const press = (name) => page.getByRole("button", { name, exact: true }).first().click();
const follow = (name) => page.getByRole("link", { name }).first().click();

async function open(name) {
  await page.locator("#screens").getByRole("link", { name }).click();
  await page.getByRole("heading", { name, level: 1 }).waitFor();
  await page.waitForLoadState();
}

/** Fails on a console error, a serious finding of axe, or a screen that is wider than the window. */
async function inspect(name) {
  await page.evaluate(axeSource);
  const faults = errors.splice(0);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    // With `preload`, axe itself would fetch the style sheet.
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    for (const { id, impact, nodes } of violations) {
      if (impact === "serious" || impact === "critical") faults.push(`${id}: ${nodes[0].html}`);
    }
    const folder = process.env.NONNACLAW_TEST_SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${name}-${width}-${colorScheme}.png`, fullPage: true, caret: "initial" });
  }
  const shownWidth = await page.evaluate("document.documentElement.scrollWidth");
  if (shownWidth > Number(width)) faults.push(`it is ${shownWidth} pixels wide`);
  if (faults.length > 0) throw new Error(`${name}: ${faults.join("\n")}`);
}

/** Serves TLS on a free port, and passes each request on to `port` with its Host. */
async function startProxy(port, key, cert) {
  const proxy = createServer({ key, cert }, (incoming, outgoing) => {
    const { method, url: path, headers } = incoming;
    const upstream = request({ host: "127.0.0.1", port, method, path, headers }, (answer) => {
      outgoing.writeHead(answer.statusCode, answer.headers);
      answer.pipe(outgoing);
    });
    upstream.on("error", () => outgoing.destroy());
    incoming.pipe(upstream);
  });
  await new Promise((resolve) => proxy.listen(0, "127.0.0.1", resolve));
  return proxy.address().port;
}

const names = { page, context, errors, requested, see, press, follow, open, inspect, startProxy };
const AsyncFunction = inspect.constructor;
for await (const line of createInterface({ input: process.stdin })) {
  try {
    const step = new AsyncFunction(...Object.keys(names), JSON.parse(line));
    console.log(JSON.stringify({ value: (await step(...Object.values(names))) ?? null }));
  } catch (error) {
    const shown = await page.innerText("body").catch(() => "");
    console.log(JSON.stringify({ error: `${error.message}\n\nThe page shows:\n${shown}` }));
  }
}
await browser.close();
process.exit();
