// Sends Python's file calls to the host where their path enters a shared folder. The host gets the
// whole call, so links, renames and errors are its operating system's, not Emscripten's. Every
// other path stays in Pyodide's memory.

import { OPEN_FLAGS } from "./host-disk.js";

/** @typedef {import("./host-disk.js").Emscripten} Emscripten */

const MOST_LINKS = 40;
const READ_ONLY_FOLDER = 0o40555;
const ACCESS_BITS = { r: 4, w: 2, x: 1 };

/** @param {string} path */
const parentOf = (path) => path.slice(0, path.lastIndexOf("/"));

/**
 * Python takes `D:\data` for a name within the working folder, and so passes `/C:/work/D:\data`.
 * @param {string} path
 */
export function fromWindows(path) {
  return path
    .replaceAll("/\\\\", "/UNC:/")
    .replaceAll("\\", "/")
    .replace(/^.*\/([a-z]:|UNC:)(?=\/|$)/i, (_, drive) => `/${drive.toUpperCase()}`);
}

/**
 * @param {import("./host-disk.js").HostDisk} disk
 * @param {string[]} shared
 */
export function shareFolders(disk, shared) {
  const { FS } = disk;
  const memory = { ...FS };
  const isWindows = shared.some((folder) => /^\/([A-Z]|UNC):/.test(folder));
  /** @type {Set<string>} */
  const folders = new Set();
  /** @type {string | undefined} The path that the script last tried to move into memory. */
  let leavingDisk;

  /**
   * Makes the folders above a shared one. A file written to one of those would never reach the
   * disk, so writing there must fail.
   * @param {string} folder
   */
  function add(folder) {
    if (folders.has(folder)) return;
    let node = FS.root;
    for (const name of folder.split("/").slice(1)) {
      if (!node.node_ops.mknod) break;
      node = node.contents[name] ?? node.node_ops.mknod(node, name, READ_ONLY_FOLDER, 0);
    }
    folders.add(folder);
  }

  /**
   * A call that names a link's target, which the host shares from then on.
   * @param {string} call
   * @param {string} path
   * @returns {string}
   */
  function resolve(call, path) {
    const target = disk.call(call, path);
    disk.call("folders").forEach(add);
    return target;
  }

  /** @param {string} path */
  function linkInMemory(path) {
    try {
      return memory.lookupPath(path).node.link;
    } catch {
      return undefined;
    }
  }

  /**
   * @param {string} path
   * @param {boolean} follow Whether a link at its end counts as its target.
   * @returns {string | undefined} The path for the host, if it enters a shared folder.
   */
  function locate(path, follow) {
    if (typeof path !== "string" || path === "") return undefined;
    const whole = path.startsWith("/") ? path : `${FS.cwd()}/${path}`;
    const rest = (isWindows ? fromWindows(whole) : whole).split("/");
    let here = "";
    for (let links = 0; rest.length > 0 && links < MOST_LINKS; ) {
      const name = rest.shift();
      if (name === "" || name === ".") continue;
      here = name === ".." ? parentOf(here) : `${here}/${name}`;
      if (folders.has(here)) return [here, ...rest].join("/");
      const target = (follow || rest.length > 0) && linkInMemory(here);
      if (target) {
        links += 1;
        rest.unshift(...target.split("/"));
        here = target.startsWith("/") ? "" : parentOf(here);
      }
    }
    return undefined;
  }

  /**
   * Replaces a function of FS for the paths of the host.
   * @param {string} name One whose first argument is a path.
   * @param {boolean | ((second: any) => boolean)} follow
   * @param {(path: string, ...rest: any[]) => unknown} onHost
   */
  function route(name, follow, onHost) {
    FS[name] = (/** @type {string} */ path, /** @type {unknown[]} */ ...rest) => {
      const located = locate(path, typeof follow === "function" ? follow(rest[0]) : follow);
      return located ? onHost(located, ...rest) : memory[name](path, ...rest);
    };
  }

  // Emscripten does stat, chmod, truncate, utime and access on the node that it looks up.
  route(
    "lookupPath",
    (options) => Boolean(options?.follow),
    (path, options) => ({ path, node: disk.lookUp(path, Boolean(options?.follow)) }),
  );
  FS.nodePermissions = (/** @type {Emscripten} */ node, /** @type {string} */ wanted) => {
    if (!node.hostPath) return memory.nodePermissions(node, wanted);
    const bits = Object.entries(ACCESS_BITS).filter(([letter]) => wanted.includes(letter));
    const mode = bits.reduce((sum, [, bit]) => sum + bit, 0);
    return disk.call("access", node.hostPath, mode) ? 0 : disk.codes.EACCES;
  };

  route(
    "open",
    (flags) => !(flags & OPEN_FLAGS.O_NOFOLLOW),
    (path, flags, mode = 0o666) => disk.open(path, flags, mode),
  );
  FS.close = (/** @type {Emscripten} */ stream) => disk.keepsOpen(stream) || memory.close(stream);
  route("mkdir", false, (path, mode = 0o777) => disk.call("mkdir", path, mode));
  for (const name of ["rmdir", "unlink"]) {
    route(name, false, (path) => {
      // `shutil.move` follows a refused rename with a copy and a delete, which has to fail too:
      // the only copy would end with the run.
      const endsMove = leavingDisk !== undefined && `${path}/`.startsWith(`${leavingDisk}/`);
      leavingDisk = undefined;
      if (endsMove) throw disk.error("EXDEV");
      disk.call(name, path);
    });
  }
  route("readlink", false, (path) => resolve("readlink", path));
  route("mknod", false, () => {
    throw disk.error("EPERM");
  });
  route("chdir", true, (path) => {
    if (!FS.isDir(FS.stat(path).mode)) throw disk.error("ENOTDIR");
    FS.currentPath = resolve("realpath", path);
  });

  // After listing a folder, Emscripten looks up each name in the node of the stream that asked.
  route("readdir", true, (path) => {
    const entries = disk.list(path);
    for (const stream of FS.streams) {
      if (stream?.path === path && !stream.getdents) stream.node.entries = entries;
    }
    return [...entries.keys()];
  });
  FS.lookupNode = (/** @type {Emscripten} */ parent, /** @type {string} */ name) =>
    parent.entries
      ? (parent.entries.get(name) ?? { mode: 0, id: 1 })
      : memory.lookupNode(parent, name);

  FS.symlink = (/** @type {string} */ target, /** @type {string} */ path) => {
    const located = locate(path, false);
    return located ? disk.call("symlink", target, located) : memory.symlink(target, path);
  };

  FS.rename = (/** @type {string} */ source, /** @type {string} */ target) => {
    const [from, to] = [locate(source, false), locate(target, false)];
    if (from && to) followMove(...disk.call("rename", from, to));
    else if (to) moveToHost(FS, source, to, disk.error("EXDEV"));
    else if (!from) memory.rename(source, target);
    else {
      leavingDisk = from.replace(/\/+$/, "");
      throw disk.error("EXDEV");
    }
  };

  /**
   * Emscripten knows the working folder and open folders by their paths.
   * @param {string} [from]
   * @param {string} [to]
   */
  function followMove(from = "", to = "") {
    /** @param {string} path */
    const moved = (path) =>
      `${path}/`.startsWith(`${from}/`) ? to + path.slice(from.length) : path;
    FS.currentPath = moved(FS.currentPath);
    for (const stream of FS.streams) if (stream?.path) stream.path = moved(stream.path);
  }

  shared.forEach(add);
  // Only scratch files belong in memory: elsewhere, a script means its files to last.
  for (const path of ["/", "/home"]) memory.lookupPath(path).node.mode = READ_ONLY_FOLDER;
}

/**
 * Renames a scratch file or folder to a path of the host, where it appears whole or not at all.
 * @param {Emscripten} FS
 * @param {string} source
 * @param {string} target
 * @param {unknown} refusal For a file that is still being written, since the rest would be lost.
 */
function moveToHost(FS, source, target, refusal) {
  const { path } = FS.lookupPath(source);
  /** @param {Emscripten} stream */
  const isWriting = (stream) => stream?.isWrite && `${stream.path}/`.startsWith(`${path}/`);
  if (FS.streams.some(isWriting)) throw refusal;
  const staged = `${parentOf(target.replace(/\/+$/, ""))}/.${crypto.randomUUID()}`;
  try {
    copyTree(FS, source, staged);
    FS.rename(staged, target);
  } catch (error) {
    if (FS.analyzePath(staged, true).exists) removeTree(FS, staged);
    throw error;
  }
  removeTree(FS, source);
}

/**
 * @param {Emscripten} FS
 * @param {string} folder
 * @returns {string[]}
 */
const namesIn = (FS, folder) =>
  FS.readdir(folder).filter((/** @type {string} */ name) => name !== "." && name !== "..");

/**
 * @param {Emscripten} FS
 * @param {string} source
 * @param {string} target
 */
function copyTree(FS, source, target) {
  const { mode, atime, mtime } = FS.lstat(source);
  if (FS.isLink(mode)) {
    FS.symlink(FS.readlink(source), target);
    return;
  }
  if (FS.isDir(mode)) {
    FS.mkdir(target, mode & 0o777);
    for (const name of namesIn(FS, source)) copyTree(FS, `${source}/${name}`, `${target}/${name}`);
  } else {
    const bytes = FS.readFile(source);
    const stream = FS.open(target, OPEN_FLAGS.O_WRONLY | OPEN_FLAGS.O_CREAT, mode);
    try {
      for (let done = 0; done < bytes.length; )
        done += FS.write(stream, bytes, done, bytes.length - done);
    } finally {
      FS.close(stream);
    }
  }
  FS.utime(target, atime.getTime(), mtime.getTime());
}

/**
 * @param {Emscripten} FS
 * @param {string} path
 */
function removeTree(FS, path) {
  if (FS.isDir(FS.lstat(path).mode)) {
    for (const name of namesIn(FS, path)) removeTree(FS, `${path}/${name}`);
    FS.rmdir(path);
  } else {
    FS.unlink(path);
  }
}
