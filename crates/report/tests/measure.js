// Appended to a page: measures it in the window and in a phone-sized frame, and leaves only the result, as JSON.
document.currentScript.remove();

function measure(view) {
  const all = (selector) => [...view.document.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const root = view.document.documentElement;
  const verdict = all("#verdict")[0];
  const rows = all(".node").map(box).filter((row) => row.width > 0 && row.height >= 1);
  const reachesEdge = (bar) => box(bar).right >= box(bar.closest("svg")).right - 1;
  const isActive = (element) =>
    element.matches("script, img, iframe, link, a, object, embed, form") ||
    element.getAttributeNames().some((name) => /^(on|src$|href$)/.test(name));
  const folded = {
    width: view.innerWidth,
    height: root.scrollHeight,
    title: view.document.title,
    text: view.document.body.innerText,
    verdict: verdict.innerText,
    verdictOnFirstScreen: box(verdict).top >= 0 && box(verdict).bottom <= view.innerHeight,
    separateRows: new Set(rows.map((row) => Math.round(row.top))).size,
    tooltips: all("g.node > title").length,
    openEnds: all(".open .node :is(.booting, .draining, .terminating)").filter(reachesEdge).length,
    activeElements: all("*").filter(isActive).length,
  };
  all("details").forEach((details) => (details.open = true));
  return { ...folded, overflow: root.scrollWidth - root.clientWidth };
}

addEventListener("load", () => {
  const source = "<!DOCTYPE html>" + document.documentElement.outerHTML;
  const desktop = measure(window);
  const frame = document.createElement("iframe");
  frame.style = "width: 360px; height: 640px; border: 0";
  document.body.replaceChildren(frame);
  frame.contentDocument.write(source);
  frame.contentDocument.close();
  const result = document.createElement("xmp");
  result.textContent = JSON.stringify([desktop, measure(frame.contentWindow)]);
  document.body.replaceChildren(result);
});
