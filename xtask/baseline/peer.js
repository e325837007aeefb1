// One peer of the baseline, written as such suites usually are: a Node process that launches its own
// browser through Playwright. `node peer.js offerer|answerer CHROMIUM`; signals are JSON lines on stdio.

import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const [role, executablePath] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-features=WebRtcHideLocalIpsWithMdns"] });
const page = await browser.newPage();
await page.exposeFunction("signal", (message) => console.log(JSON.stringify(message)));

await page.evaluate(async (offers) => {
  const connection = new RTCPeerConnection();
  connection.onicecandidate = ({ candidate }) => candidate && window.signal({ candidate: candidate.toJSON() });
  const describe = async () => {
    await connection.setLocalDescription();
    await window.signal({ description: connection.localDescription.toJSON() });
  };
  window.receive = async ({ description, candidate }) => {
    if (candidate) return connection.addIceCandidate(candidate);
    await connection.setRemoteDescription(description);
    if (!offers) await describe();
  };
  window.heard = new Promise((resolve) => {
    if (offers) {
      const channel = connection.createDataChannel("test");
      Object.assign(channel, { onopen: () => channel.send("hello"), onmessage: resolve });
    }
    // The answerer replies, because what it sends the moment that its channel opens can be lost.
    connection.ondatachannel = ({ channel }) => (channel.onmessage = () => resolve(channel.send("hello")));
  }).then(() => window.signal({ heard: true }));
  if (offers) await describe();
}, role === "offerer");

for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if (message.heard) break;
  await page.evaluate((signal) => window.receive(signal), message);
}
await page.evaluate(() => window.heard);
await browser.close();
process.exit(0);
