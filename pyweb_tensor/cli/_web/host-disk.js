// Files and folders of the host, as nodes and streams of Emscripten's file system. Each change is a
// call to _shared_files.py, and is on disk when it returns. Python's file calls cannot wait for a
// promise, hence the synchronous requests, which are allowed in a worker.

/** @typedef {any} Emscripten Its file system's internals have no published types. */

const ADDRESS = new URL("../files", import.meta.url);
const CALL_FAILED = 409;
const LARGEST_TRANSFER = 16 << 20;
const LARGEST_PLAIN_BODY = 1 << 14;
const FRESH_FOR_MS = 20;
const BLOCK_SIZE = 4096;
const PROT_WRITE = 2;
const MAP_SHARED = 1;
const SEEK_CUR = 1;
const SEEK_END = 2;

/** As Emscripten numbers them. The host has numbers of its own. */
export const OPEN_FLAGS = {
  O_WRONLY: 0o1,
  O_RDWR: 0o2,
  O_CREAT: 0o100,
  O_EXCL: 0o200,
  O_TRUNC: 0o1000,
  O_APPEND: 0o2000,
  O_NONBLOCK: 0o4000,
  O_DIRECTORY: 0o200000,
  O_NOFOLLOW: 0o400000,
};

/** @param {Uint8Array} bytes */
const parse = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

export class HostDisk {
  /**
   * What the host said of the file that was just opened, which spares the next few requests.
   * @type {{descriptor: number, status: object, contents?: Uint8Array, time: number} | undefined}
   */
  #opened;
  /** @type {number[]} Files that were only read. The next request closes them. */
  #closed = [];
  /**
   * Streams with a writable memory map. Emscripten writes a map back to the number of the stream
   * that made it, so that stays taken, even once the script has closed it, until the map ends.
   * @type {WeakMap<Emscripten, {isClosed: boolean, hasCopy: boolean}>}
   */
  #mapped = new WeakMap();

  /** @param {import("./python.js").Pyodide} pyodide */
  constructor(pyodide) {
    /** @type {Emscripten} */
    this.FS = pyodide.FS;
    this.codes = pyodide.ERRNO_CODES;
  }

  /** @param {string} name Such as ENOENT. */
  error(name) {
    return new this.FS.ErrnoError(this.codes[name] ?? this.codes.EIO);
  }

  /**
   * @param {unknown[]} call A name and its arguments.
   * @param {Blob | Uint8Array<ArrayBuffer>} [body]
   */
  #request(call, body) {
    const xhr = new XMLHttpRequest();
    xhr.open("POST", ADDRESS, false);
    xhr.responseType = "arraybuffer";
    xhr.setRequestHeader("X-Call", encodeURIComponent(JSON.stringify(call)));
    xhr.setRequestHeader("X-Closed", JSON.stringify(this.#closed.splice(0)));
    this.#opened = undefined;
    xhr.send(body);
    const bytes = new Uint8Array(xhr.response);
    if (xhr.status !== 200) throw this.error(xhr.status === CALL_FAILED ? parse(bytes) : "EIO");
    return bytes;
  }

  /** @param {...unknown} call A name and its arguments. */
  call(...call) {
    return parse(this.#request(call));
  }

  /** The next bytes of the host's standard input, or null at its end. */
  readStdin() {
    const bytes = this.#request(["stdin"]);
    return bytes.length > 0 ? bytes : null;
  }

  /** @param {string | number} file */
  #justOpened(file) {
    const opened = this.#opened;
    if (opened?.descriptor !== file) return undefined;
    return performance.now() - opened.time < FRESH_FOR_MS ? opened : undefined;
  }

  /**
   * @param {string | number} file A path or a descriptor.
   * @param {boolean} follow
   */
  #stat(file, follow = true) {
    const { times, ...status } = this.#justOpened(file)?.status ?? this.call("stat", file, follow);
    // A Date would drop the fractions of a millisecond.
    const [atime, mtime, ctime] = times.map((/** @type {number} */ time) => ({
      getTime: () => time,
    }));
    return { ...status, uid: 0, gid: 0, rdev: 0, atime, mtime, ctime };
  }

  /**
   * @param {string | number} file
   * @param {{mode?: number, size?: number, atime?: number, mtime?: number}} to
   */
  #change(file, { mode, size, atime, mtime }) {
    if (mode !== undefined && this.FS.isLink(mode)) throw this.error("ENOTSUP");
    if (mode !== undefined) this.call("chmod", file, mode & 0o7777);
    if (size !== undefined) this.call("truncate", file, size);
    if (atime !== undefined) this.call("utime", file, atime, mtime);
  }

  /**
   * A node that is good for one system call.
   * @param {string} path
   * @param {boolean} follow
   */
  lookUp(path, follow) {
    const status = this.#stat(path, follow);
    return {
      hostPath: path,
      mode: status.mode,
      mount: { opts: {} },
      node_ops: {
        getattr: () => status,
        setattr: (/** @type {Emscripten} */ _, /** @type {object} */ to) => this.#change(path, to),
        statfs: () => {
          const [total, used, free] = this.call("usage", path);
          const count = (/** @type {number} */ bytes) => Math.floor(bytes / BLOCK_SIZE);
          return { blocks: count(total), bfree: count(total - used), bavail: count(free) };
        },
      },
    };
  }

  /**
   * @param {string} path
   * @returns {Map<string, {mode: number, id: string}>}
   */
  list(path) {
    /** @type {[string, number, string][]} */
    const entries = this.call("list", path);
    return new Map(entries.map(([name, mode, id]) => [name, { mode, id }]));
  }

  /**
   * @param {string} path
   * @param {number} flags
   * @param {number} permissions
   */
  open(path, flags, permissions) {
    const names = Object.entries(OPEN_FLAGS).flatMap(([name, bit]) => (flags & bit ? [name] : []));
    const { descriptor, status, contents } = this.call("open", path, names, permissions & 0o7777);
    const bytes = contents && Uint8Array.from(atob(contents), (letter) => letter.charCodeAt(0));
    this.#opened = { descriptor, status, contents: bytes, time: performance.now() };
    const { mode } = status;
    const isFolder = descriptor === null;
    return this.FS.createStream({
      // Once a file is open, its permissions no longer count.
      node: { mode: mode | 0o777, node_ops: {} },
      path,
      flags: flags & ~(OPEN_FLAGS.O_CREAT | OPEN_FLAGS.O_EXCL | OPEN_FLAGS.O_TRUNC),
      seekable: isFolder || this.FS.isFile(mode),
      position: 0,
      ungotten: [],
      stream_ops: {
        ...this.#streamOperations(descriptor),
        ...(isFolder ? {} : this.#fileOperations(descriptor)),
      },
    });
  }

  /**
   * @param {Emscripten} stream One that the script is closing.
   * @returns {boolean} Whether it has to stay open for a memory map.
   */
  keepsOpen(stream) {
    const map = this.#mapped.get(stream);
    if (map) map.isClosed = true;
    return Boolean(map);
  }

  /** @param {number | null} descriptor A folder has none, and goes by its path. */
  #streamOperations(descriptor) {
    return {
      /** @param {Emscripten} stream */
      getattr: (stream) => this.#stat(descriptor ?? stream.path),
      /** @type {(stream: Emscripten, to: object) => void} */
      setattr: (stream, to) => this.#change(descriptor ?? stream.path, to),
      /** @type {(stream: Emscripten, offset: number, whence: number) => number} */
      llseek: (stream, offset, whence) => {
        let position = offset;
        if (whence === SEEK_CUR) position += stream.position;
        if (whence === SEEK_END) position += this.#stat(descriptor ?? stream.path).size;
        if (position < 0) throw this.error("EINVAL");
        return position;
      },
    };
  }

  /** @param {number} descriptor */
  #fileOperations(descriptor) {
    let copies = 1;
    /**
     * @typedef {(stream: Emscripten, heap: Int8Array<ArrayBuffer> | Uint8Array<ArrayBuffer>,
     *   offset: number, length: number, position: number) => number} Transfer
     */
    /** @type {(transfer: Transfer) => Transfer} */
    const inPieces = (transfer) => (stream, heap, offset, length, position) => {
      let done = 0;
      while (done < length) {
        const wanted = Math.min(length - done, LARGEST_TRANSFER);
        const moved = transfer(stream, heap, offset + done, wanted, position + done);
        done += moved;
        if (moved < wanted) break;
      }
      return done;
    };
    const read = inPieces((stream, heap, offset, length, position) => {
      const known = this.#justOpened(descriptor)?.contents;
      const bytes = known
        ? known.subarray(position, position + length)
        : this.#request(["read", descriptor, stream.seekable ? position : null, length]);
      heap.set(bytes, offset);
      return bytes.length;
    });
    const write = inPieces((stream, heap, offset, length, position) => {
      const bytes = new Uint8Array(heap.buffer, heap.byteOffset + offset, length);
      // Any body but a Blob is also copied to Playwright, which large ones overwhelm.
      const body = length > LARGEST_PLAIN_BODY ? new Blob([bytes]) : bytes;
      return parse(this.#request(["write", descriptor, stream.seekable ? position : null], body));
    });
    return {
      read,
      write,
      dup: () => copies++,
      close: (/** @type {Emscripten} */ stream) => {
        if (--copies > 0) return;
        if (stream.isWrite || !stream.seekable) this.call("close", descriptor);
        else this.#closed.push(descriptor);
      },
      fsync: () => {
        this.call("fsync", descriptor);
        return 0;
      },
      /** @type {(stream: Emscripten, length: number, position: number, prot: number, flags: number) => object} */
      mmap: (stream, length, position, prot, flags) => {
        if (prot & PROT_WRITE && flags & MAP_SHARED) {
          this.#mapped.set(stream, { isClosed: false, hasCopy: copies > 1 });
        }
        const contents = new Uint8Array(length);
        read(stream, contents, 0, length, position);
        const copy = { node: { mode: stream.node.mode, contents } };
        return this.FS.filesystems.MEMFS.stream_ops.mmap(copy, length, 0, prot, flags);
      },
      /** @type {(stream: Emscripten, bytes: Uint8Array<ArrayBuffer>, position: number, length: number) => void} */
      msync: (stream, bytes, position, length) => {
        if (write(stream, bytes, 0, length, position) < length) throw this.error("ENOSPC");
        // Python's mmap holds a copy of the stream, which it closes just before the last write.
        const map = this.#mapped.get(stream);
        if (map?.hasCopy && copies === 1) {
          this.#mapped.delete(stream);
          if (map.isClosed) this.FS.close(stream);
        }
      },
    };
  }
}
