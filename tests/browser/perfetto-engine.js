// usage: node perfetto-engine.js ENGINE_FOLDER TRACE QUERY
// Feeds a trace to the WebAssembly engine of Perfetto's page. Prints the seconds that took, and
// then the one text that the query gives.

import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { runInNewContext } from "node:vm";

const [folder, tracePath, query] = process.argv.slice(2);
const METHOD = { append: 1, finish: 2, query: 3 };
const FIELD = { call: 1, sequence: 1, method: 2, traceData: 101, query: 103, sql: 1 };
const PIECE_BYTES = 32 << 20;

const varint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)]);
const integer = (field, value) => Buffer.from([...varint(field << 3), ...varint(value)]);
const nested = (field, ...parts) => {
  const body = Buffer.concat(parts);
  return Buffer.concat([Buffer.from([...varint((field << 3) | 2), ...varint(body.length)]), body]);
};

// The engine expects to be a web worker that downloads its WebAssembly.
class Download {
  status = 200;
  open(_method, url) {
    this.response = readFileSync(join(folder, basename(url)));
  }
  send() {}
}
const worker = {
  XMLHttpRequest: Download,
  WorkerGlobalScope: class {},
  importScripts() {},
  location: { href: "file:///" },
};
Object.assign(worker, {
  self: worker,
  console,
  crypto,
  performance,
  setTimeout,
  clearTimeout,
  TextDecoder,
  TextEncoder,
  Uint8Array,
  URL,
});
runInNewContext(readFileSync(join(folder, "engine_bundle.js"), "utf8"), worker);
await sleep(0);

let [replies, calls] = ["", 0];
const port = { postMessage: (bytes) => (replies += Buffer.from(bytes).toString("latin1")) };
const call = (method, ...argument) =>
  port.onmessage({
    data: nested(FIELD.call, integer(FIELD.sequence, calls++), integer(FIELD.method, method), ...argument),
  });
worker.onmessage({ data: port });

const [trace, began] = [readFileSync(tracePath), performance.now()];
for (let at = 0; at < trace.length; at += PIECE_BYTES)
  call(METHOD.append, nested(FIELD.traceData, trace.subarray(at, at + PIECE_BYTES)));
call(METHOD.finish);
const seconds = (performance.now() - began) / 1000;
call(
  METHOD.query,
  nested(FIELD.query, nested(FIELD.sql, Buffer.from(`select 'answer=' || hex((${query})) || ';'`))),
);
const answer = /answer=([0-9A-F]*);/.exec(replies);
if (!answer) throw new Error(replies);
console.log(seconds, Buffer.from(answer[1], "hex").toString());
