/** CodeMirror in the site's colours. site/build.py bundles this file with what it imports. */

import { indentWithTab } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { HighlightStyle, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { keymap } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { basicSetup, EditorView } from "codemirror";

/** @param {number} percent */
const tint = (percent) => `color-mix(in srgb, var(--accent) ${percent}%, transparent)`;

const theme = EditorView.theme({
  "&": { height: "100%", fontSize: "0.8125rem" },
  "&.cm-focused": { outline: "2px solid var(--accent)" },
  ".cm-scroller": { font: "1em/1.65 var(--mono)", fontVariantLigatures: "none" },
  ".cm-content": { padding: "0.75rem 0" },
  ".cm-cursor": { borderColor: "var(--ink)" },
  ".cm-gutters": { background: "var(--panel)", color: "var(--muted)", border: "0" },
  ".cm-activeLine, .cm-activeLineGutter": { background: tint(6) },
  ".cm-selectionBackground": { background: `${tint(25)} !important` },
  ".cm-tooltip, .cm-panels": { background: "var(--paper)", color: "var(--ink)" },
});

const colours = HighlightStyle.define([
  { tag: [tags.keyword, tags.bool, tags.null], color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: tags.number, color: "var(--warm)" },
  { tag: tags.comment, color: "var(--muted)" },
  { tag: tags.function(tags.definition(tags.variableName)), fontWeight: "700" },
]);

/**
 * @param {HTMLElement} parent
 * @param {{ onRun: () => void, onEdit: (text: string) => void }} handlers
 *   `onEdit` hears of the visitor's own changes only.
 */
export function createEditor(parent, { onRun, onEdit }) {
  const run = () => {
    onRun();
    return true;
  };
  const extensions = [
    keymap.of([{ key: "Mod-Enter", run }]),
    basicSetup,
    keymap.of([indentWithTab]),
    python(),
    indentUnit.of("    "),
    theme,
    syntaxHighlighting(colours),
    EditorView.contentAttributes.of({ "aria-label": "Python source", tabindex: "0" }),
    EditorView.updateListener.of(({ docChanged, state }) => {
      if (docChanged) onEdit(state.doc.toString());
    }),
  ];
  let view = new EditorView({ parent, extensions });
  return {
    text: () => view.state.doc.toString(),
    /**
     * Start on another text, with a history of its own: Undo never brings back the one before.
     * @param {string} doc
     */
    load(doc) {
      view.destroy();
      view = new EditorView({ parent, doc, extensions });
    },
  };
}
