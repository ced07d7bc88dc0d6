// usage: node first_picture.js VIEWER TRACE
// With the browser already open, times from the command's start until the ranges are drawn.
// Prints those seconds, the seconds until nothing is coarse, the server's peak memory in kB once the
// findings are there too, and the 95th percentile of a frame while scrolling, in ms.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { launch } from "../browser/launch.js";

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
let asking = 0;
page.on("request", () => asking++);
page.on("requestfinished", () => asking--);
page.on("requestfailed", () => asking--);
const began = performance.now();
const server = spawn(process.argv[2], ["view", "--no-open", process.argv[3]], {
  stdio: ["ignore", "pipe", "ignore"],
});
try {
  await page.goto((await once(createInterface(server.stdout), "line"))[0]);
  await page.locator("#plot[aria-busy=false]").waitFor();
  const seconds = (performance.now() - began) / 1000;
  await page.locator("#facts", { hasText: "ranges" }).waitFor({ timeout: 0 });
  await page.locator("#plot[aria-busy=false]").waitFor();
  const wholeSeconds = (performance.now() - began) / 1000;
  while (asking > 0) await sleep(50);
  await page.locator("#answer[aria-busy=false]").waitFor();
  const frames = await page.evaluate(async () => {
    const times = [];
    for (let frame = 0; frame < 101; frame++) {
      document.getElementById("scroller").scrollTop += 40;
      times.push(await new Promise(requestAnimationFrame));
    }
    return times
      .slice(1)
      .map((time, index) => time - times[index])
      .sort((a, b) => a - b);
  });
  console.log(
    seconds,
    wholeSeconds,
    /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))[1],
    frames[94],
  );
} finally {
  server.kill();
  await browser.close();
}
