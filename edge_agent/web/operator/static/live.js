// Keeps a page current. An element that has not changed is left alone, with whatever is typed in it.
const POLL_MS = 1000;
const TIMEOUT_MS = 10000;

const served = new WeakMap();
const changesOf = (page) => page.querySelector("meta[name=changes]").content;
const isLive = (element) => element.hasAttribute("data-live");
let shown = changesOf(document);

function remember(element) {
  served.set(element, element.outerHTML);
  if (isLive(element)) [...element.children].forEach(remember);
}

function update(parent, fresh) {
  const present = new Map([...parent.children].map((child) => [child.id, child]));
  const wanted = [...fresh.children].map((child) => {
    const old = present.get(child.id);
    if (old && isLive(old)) return update(old, child);
    if (old && served.get(old) === child.outerHTML) return old;
    remember(child);
    return child;
  });
  for (const child of present.values()) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, place) => {
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
  parent.className = fresh.className;
  return parent;
}

async function read(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.redirected) location.assign(response.url); // the session has ended
  if (!response.ok || response.redirected) throw new Error(response.statusText);
  return response.text();
}

async function poll() {
  const stale = document.getElementById("stale");
  try {
    if ((await read("/changes")) !== shown) {
      const page = new DOMParser().parseFromString(await read(location.href), "text/html");
      for (const region of regions) update(region, page.getElementById(region.id));
      shown = changesOf(page);
    }
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
  setTimeout(poll, POLL_MS);
}

const regions = document.querySelectorAll("[data-live]:not([data-live] *)");
regions.forEach(remember);
setTimeout(poll, POLL_MS);
