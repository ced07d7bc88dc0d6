// usage: node first_picture.js VIEWER TRACE
// With the browser already open, times from the command's start until the ranges are drawn.
// Prints those seconds, the seconds until nothing is coarse, the server's peak memory in kB once the
// findings are there too, and the 95th percentile of a frame while scrolling, in ms.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { launch } from "../browser/launch.js";

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
const began = performance.now();
const server = spawn(process.argv[2], ["view", "--no-open", process.argv[3]], {
  stdio: ["ignore", "pipe", "ignore"],
});
try {
  const [url] = await once(createInterface(server.stdout), "line");
  await page.goto(url);
  await page.locator("#plot[aria-busy=false]").waitFor();
  const seconds = (performance.now() - began) / 1000;
  await page.locator("#facts", { hasText: "ranges" }).waitFor({ timeout: 0 });
  await page.locator("#plot[aria-busy=false]").waitFor();
  const wholeSeconds = (performance.now() - began) / 1000;
  await fetch(`${url}api/findings`);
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
