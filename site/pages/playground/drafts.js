/** The visitor's drafts. Each has a key of its own in localStorage, so none replaces another. */

const PREFIX = "pyweb_tensor.playground.draft";
const LAST_EDITED = "pyweb_tensor.playground.last";

/** @type {Map<string, string>} Drafts that the browser would not store. */
const unsaved = new Map();

/**
 * A browser that blocks storage throws at the mere mention of it.
 * @param {"localStorage" | "sessionStorage"} name
 */
function storage(name) {
  try {
    return window[name];
  } catch {
    return undefined;
  }
}

/** @param {string} key */
export const isDraft = (key) => key.startsWith(PREFIX);

/** Oldest first. */
export function draftKeys() {
  const stored = Object.keys(storage("localStorage") ?? {}).filter(isDraft);
  return [...new Set([...stored, ...unsaved.keys()])].sort();
}

/** @param {string} key */
export function readDraft(key) {
  return unsaved.get(key) ?? storage("localStorage")?.getItem(key) ?? undefined;
}

/** The key of the draft that this tab edited last, or else that any tab did. */
export function lastDraft() {
  const keys = draftKeys();
  const edited = [storage("sessionStorage"), storage("localStorage")].map(
    (each) => each?.getItem(LAST_EDITED) ?? "",
  );
  return edited.find((key) => keys.includes(key)) ?? keys.at(-1);
}

/**
 * Save an edit. It starts a new draft if it was made to an example, or to a draft that another
 * tab has changed since.
 * @param {{ key: string, text: string }} before What the editor held.
 * @param {string} text
 * @returns {string} The key of the draft that has the text.
 */
export function saveEdit(before, text) {
  const isCurrent = isDraft(before.key) && readDraft(before.key) === before.text;
  const key = isCurrent ? before.key : `${PREFIX}.${Date.now()}.${Math.random()}`;
  unsaved.set(key, text);
  try {
    localStorage.setItem(key, text);
    unsaved.delete(key);
    for (const each of [localStorage, sessionStorage]) each.setItem(LAST_EDITED, key);
  } catch {
    // Storage is full or blocked, which `hasUnsavedDrafts` tells.
  }
  return key;
}

export const hasUnsavedDrafts = () => unsaved.size > 0;

/** @param {string} key */
export function deleteDraft(key) {
  unsaved.delete(key);
  storage("localStorage")?.removeItem(key);
}
