/** A curve that grows from left to right. */

import { byId, element } from "./examples/shared/dom.js";

const SVG = "http://www.w3.org/2000/svg";

export class Chart {
  #line = document.createElementNS(SVG, "polyline");
  #latest = element("strong");
  #format;
  #top;

  /**
   * @param {string} id The figure to fill.
   * @param {string} title
   * @param {number} top The value at the top edge. The bottom edge is zero.
   * @param {(value: number) => string} format
   */
  constructor(id, title, top, format) {
    this.#top = top;
    this.#format = format;
    const plot = document.createElementNS(SVG, "svg");
    plot.setAttribute("viewBox", "0 0 1 1");
    plot.setAttribute("preserveAspectRatio", "none");
    plot.ariaHidden = "true";
    plot.append(this.#line);
    byId(id, HTMLElement).append(
      element("figcaption", {}, title, this.#latest),
      element(
        "div",
        { className: "plot" },
        plot,
        element("small", { className: "range" }, `0 to ${format(top)}`),
      ),
    );
  }

  clear() {
    this.#line.setAttribute("points", "");
    this.#latest.textContent = "";
  }

  /**
   * @param {number} position From 0 to 1.
   * @param {number} value
   */
  add(position, value) {
    const point = `${position},${Math.max(1 - value / this.#top, 0)}`;
    // A first point is given twice, so that it shows as a dot.
    this.#line.setAttribute("points", `${this.#line.getAttribute("points") || point} ${point}`);
    this.#latest.textContent = this.#format(value);
  }
}
