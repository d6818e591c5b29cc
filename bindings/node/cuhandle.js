// A worked example of a Node binding: streams, buffers and captures, released by the garbage collector.

import koffi from "koffi";

const library = koffi.load(process.env.CUHANDLE_LIBRARY ?? "libcuhandle.so.0");
const STREAM_NON_BLOCKING = 1;
const CAPTURE_GLOBAL = 0;
const POOL_ATTR_USED_MEM_CURRENT = 7;

// A handle is a checked 64-bit value, not an address. Its top bits are set, so it arrives as a BigInt.
koffi.alias("handle", "uint64_t");

const errorMessage = library.func("size_t cuh_error_message(int32_t status, void *buffer, size_t size)");

/** A failed call. A positive status is the driver's CUresult. */
export class CuhandleError extends Error {
  /** @param {number} status */
  constructor(status) {
    const text = Buffer.alloc(512);
    const length = Math.min(errorMessage(status, text, text.length), text.length - 1);
    super(text.toString("utf8", 0, length));
    this.status = status;
  }
}

/**
 * Binds a function that returns a status. If it has an output, that comes last and is returned.
 * @param {string} prototype
 * @returns {(...inputs: unknown[]) => any}
 */
function bind(prototype) {
  const native = library.func(`int32_t ${prototype}`);
  const hasOutput = prototype.includes("_Out_");
  return (...inputs) => {
    const output = [0];
    const status = hasOutput ? native(...inputs, output) : native(...inputs);
    if (status !== 0) throw new CuhandleError(status);
    return output[0];
  };
}

const c = {
  release: bind("cuh_release(handle)"),
  flush: bind("cuh_flush(int64_t timeout_ms)"),
  primary: bind("cuh_context_primary(int32_t device, _Out_ handle *out)"),
  createStream: bind("cuh_stream_create(handle context, uint32_t flags, int32_t priority, _Out_ handle *out)"),
  beginCapture: bind("cuh_stream_begin_capture(handle stream, int32_t mode)"),
  endCapture: bind("cuh_stream_end_capture(handle stream, _Out_ handle *out)"),
  instantiate: bind("cuh_graph_instantiate(handle graph, uint32_t flags, _Out_ handle *out)"),
  launch: bind("cuh_graph_exec_launch(handle exec, handle stream)"),
  alloc: bind("cuh_device_ptr_alloc(handle stream, size_t size, _Out_ handle *out)"),
  size: bind("cuh_device_ptr_size(handle ptr, _Out_ size_t *out)"),
  fill: bind("cuh_device_ptr_fill(handle ptr, size_t offset, size_t size, uint8_t value, handle stream)"),
  copy: bind("cuh_device_ptr_copy(handle to, size_t at, handle from, size_t offset, size_t size, handle stream)"),
  read: bind("cuh_device_ptr_read(handle ptr, size_t offset, void *to, size_t size, handle stream)"),
  trimCaches: bind("cuh_cache_trim(int32_t device)"),
  libraryPool: bind("cuh_pool_library(int32_t device, _Out_ handle *out)"),
  poolAttribute: bind("cuh_pool_get_attribute(handle pool, int32_t attribute, _Out_ uint64_t *out)"),
};

// Its callback runs between tasks, never during a call, so a value stays valid for the call that it is read for.
const collected = new FinalizationRegistry(c.release);

/** One reference to a resource. */
export class Handle {
  /** @param {bigint} value A reference, which this object takes over. */
  constructor(value) {
    /** @readonly */
    this.value = value;
    collected.register(this, value, this);
  }

  /** Gives the reference up now, rather than at a collection. It never waits for the GPU. */
  close() {
    if (collected.unregister(this)) c.release(this.value);
  }
}

/**
 * Calls `use` with a reference that nothing else needs, and releases it.
 * @template T
 * @param {bigint} value
 * @param {(value: bigint) => T} use
 * @returns {T}
 */
function briefly(value, use) {
  try {
    return use(value);
  } finally {
    c.release(value);
  }
}

/** A non-blocking stream in the primary context of a device. */
export class Stream extends Handle {
  /** @param {number} device */
  constructor(device = 0) {
    super(briefly(c.primary(device), (context) => c.createStream(context, STREAM_NON_BLOCKING, 0)));
  }

  /**
   * Allocates in the order of this stream. The buffer holds the stream.
   * @param {number} size
   * @returns {Handle}
   */
  alloc(size) {
    return new Handle(c.alloc(this.value, size));
  }

  /**
   * @param {Handle} buffer
   * @param {number} byte
   */
  fill(buffer, byte) {
    c.fill(buffer.value, 0, c.size(buffer.value), byte, this.value);
  }

  /**
   * @param {Handle} to
   * @param {Handle} from
   */
  copy(to, from) {
    c.copy(to.value, 0, from.value, 0, c.size(from.value), this.value);
  }

  /**
   * Waits for the stream, and copies a buffer out.
   * @param {Handle} buffer
   * @returns {Uint8Array}
   */
  read(buffer) {
    const bytes = new Uint8Array(c.size(buffer.value));
    c.read(buffer.value, 0, bytes, bytes.length, this.value);
    return bytes;
  }

  /**
   * Records what `work` queues on this stream. The graph holds every buffer that the work uses.
   * @param {() => unknown} work
   * @returns {Promise<Handle>}
   */
  async capture(work) {
    c.beginCapture(this.value, CAPTURE_GLOBAL);
    let graph;
    try {
      await work();
    } finally {
      graph = new Handle(c.endCapture(this.value));
    }
    const executable = new Handle(c.instantiate(graph.value, 0));
    graph.close();
    return executable;
  }

  /** @param {Handle} graph */
  launch(graph) {
    c.launch(graph.value, this.value);
  }
}

/**
 * Waits for background releases, gives idle memory back, and asks what is still in buffers.
 * @param {number} device
 * @returns {number}
 */
export function bytesInUse(device = 0) {
  c.flush(-1);
  c.trimCaches(device);
  return briefly(c.libraryPool(device), (pool) => c.poolAttribute(pool, POOL_ATTR_USED_MEM_CURRENT));
}
