// What tests/browser.py asks of a page. The pages allow no script of their own, so it is run from outside.

function words(text) {
  return text.split(/\s+/).join(" ").trim();
}

// Each visible piece of text, with its element and the rectangle that it fills.
function* texts() {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = new Range();
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (node.data.trim() && node.parentElement.checkVisibility()) {
      range.selectNode(node);
      yield [node.data, node.parentElement, range.getBoundingClientRect()];
    }
  }
}

function contents() {
  const isLive = (element) =>
    /^(script|img|iframe|object|embed|link|form)$/.test(element.localName) ||
    element.getAttributeNames().some((name) => name.startsWith("on"));
  const all = (selector) => [...document.querySelectorAll(selector)];
  const opening = [...texts()].filter(([, , box]) => box.top < innerHeight).map(([text]) => text);
  // Whatever a reader can unfold has to fit too.
  all("details").forEach((each) => (each.open = true));
  return {
    text: words(document.body.textContent),
    opening: words(opening.join(" ")).replace(/ ([.,:;)])/g, "$1"),
    headings: all("h1, h2, h3, summary").map((each) => words(each.textContent)),
    links: all("a[href]").map((link) => link.href),
    n_charts: all("svg[role=img]").length,
    live: all("*").filter(isLive).map((each) => each.localName),
  };
}

function cutOff() {
  const page = document.documentElement;
  const found = page.scrollWidth > page.clientWidth ? ["the page is too wide"] : [];
  const frames = new Map([[page, { left: 0, right: page.clientWidth }]]);
  // The room that an element's text has: its table cell or box, and whatever around it clips or scrolls.
  const frameOf = (element) => {
    if (!frames.has(element)) {
      let { left, right } = frameOf(element.parentElement);
      if (element.matches("td, th, .answer, .notice, .tiles > *") || getComputedStyle(element).overflowX !== "visible") {
        const box = element.getBoundingClientRect();
        [left, right] = [Math.max(left, box.left), Math.min(right, box.right)];
      }
      frames.set(element, { left, right });
    }
    return frames.get(element);
  };
  for (const [text, element, box] of texts()) {
    const { left, right } = frameOf(element);
    // A chart's label stands at its very edge, and a glyph's box is a little larger than its ink.
    if (box.width && (box.left < left - 2 || box.right > right + 2)) found.push(words(text).slice(0, 60));
  }
  return found.slice(0, 10);
}
