// The bind groups of recent dispatches. Making one costs several times what a dispatch does.
{
  const GENERATION = 4096; // One that is not used while this many others are gets dropped.

  /** @typedef {{ key: Uint32Array, group: GPUBindGroup }} Entry */

  pywebTensorBridge.BindGroups = class {
    /** @type {Map<number, Entry>} By a hash of the key. */
    #recent = new Map();
    /** @type {Map<number, Entry>} */
    #older = new Map();

    /** @param {(key: Uint32Array) => GPUBindGroup} create */
    constructor(create) {
      this.create = create;
    }

    get size() {
      return this.#recent.size + this.#older.size;
    }

    clear() {
      this.#recent.clear();
      this.#older.clear();
    }

    /** The group for the first `length` of these words. @param {Uint32Array} words @param {number} length */
    get(words, length) {
      let hash = 0;
      for (let at = 0; at < length; at++) {
        hash = Math.imul(hash ^ words[at], 0x9e3779b1);
        hash ^= hash >>> 15;
      }
      hash >>>= 2; // Small enough for the engine not to box it.
      let entry = this.#recent.get(hash);
      if (entry && startsWith(words, length, entry.key)) return entry.group;
      entry = this.#older.get(hash);
      if (!entry || !startsWith(words, length, entry.key)) {
        const key = words.slice(0, length);
        entry = { key, group: this.create(key) };
      }
      if (this.#recent.size >= GENERATION) [this.#older, this.#recent] = [this.#recent, new Map()];
      this.#recent.set(hash, entry);
      return entry.group;
    }
  };

  /** @param {Uint32Array} words @param {number} length @param {Uint32Array} key */
  const startsWith = (words, length, key) => {
    let at = 0;
    while (at < length && words[at] === key[at]) at++;
    return at === length && key.length === length;
  };
}
