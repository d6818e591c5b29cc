import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { afterEach, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { Stream, bytesInUse } from "./cuhandle.js";

const SIZE = 512;

/** Runs the collector until finalizers have left so many buffers in the driver's pool. */
async function collectUntil(buffers) {
  const deadline = Date.now() + 30_000;
  do {
    assert.ok(Date.now() < deadline, `${bytesInUse()} bytes are in use`);
    globalThis.gc();
    await setTimeout(1);
  } while (bytesInUse() !== buffers * SIZE);
}

afterEach(() => collectUntil(0));

test("a buffer outlives its stream's reference", async () => {
  const [first, second] = [new Stream(), new Stream()];
  const buffer = first.alloc(SIZE);
  first.fill(buffer, 3);
  first.read(buffer);
  first.close();
  first.close();
  assert.throws(() => first.alloc(SIZE), { status: -2, message: /cuh_device_ptr_alloc/ });
  await collectUntil(1);
  assert.deepEqual(second.read(buffer), new Uint8Array(SIZE).fill(3));
});

test("collection during a capture leaves it valid, and the graph keeps its buffers", async () => {
  const stream = new Stream();
  const result = stream.alloc(SIZE);
  const garbage = [new Stream().alloc(SIZE)];
  const queueWork = (scratch) => {
    stream.fill(scratch, 9);
    stream.copy(result, scratch);
  };
  const graph = await stream.capture(async () => {
    queueWork(stream.alloc(SIZE));
    garbage.length = 0;
    assert.equal(bytesInUse(), 3 * SIZE);
    await collectUntil(2);
  });

  const newcomer = stream.alloc(SIZE);
  stream.fill(newcomer, 1);
  stream.launch(graph);
  assert.deepEqual([stream.read(result)[0], stream.read(newcomer)[0]], [9, 1]);
});

test("a program exits cleanly with live handles", () => {
  const example = fileURLToPath(new URL("example.js", import.meta.url));
  const { status, stdout, stderr } = spawnSync(process.execPath, [example], { encoding: "utf8" });
  assert.deepEqual([status, stdout, stderr], [0, "7 7 7 7\n", ""]);
});
