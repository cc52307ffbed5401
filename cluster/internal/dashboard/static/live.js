// Fetches the page again every two seconds, and brings the part that changes up to date.

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const today = date.toDateString() === new Date().toDateString();
    time.textContent = date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium", hourCycle: "h23" });
  }
}

// update makes a node like a fresh one, and changes no more than it must. So a selection and a scrolled log stay where they are.
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeName !== fresh.nodeName) return node.replaceWith(fresh);
  if (node instanceof CharacterData) {
    return fresh.data.startsWith(node.data) ? node.appendData(fresh.data.slice(node.length)) : (node.data = fresh.data);
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  const [children, wanted] = [[...node.childNodes], [...fresh.childNodes]];
  wanted.forEach((child, i) => (children[i] ? update(children[i], child) : node.append(child)));
  children.slice(wanted.length).forEach((child) => child.remove());
}

// warn says why the page is out of date, or with no reason that it is not.
function warn(reason) {
  const notice = document.getElementById("stale");
  notice.hidden = !reason;
  notice.firstElementChild.textContent = reason;
}

async function refresh() {
  const address = new URL(location.href);
  if (document.querySelector("[data-zoned]") && !address.searchParams.has("tz")) {
    address.searchParams.set("tz", Intl.DateTimeFormat().resolvedOptions().timeZone);
  }
  const answer = await fetch(address, { signal: AbortSignal.timeout(8000) });
  if (answer.status === 401 || answer.status === 404) return location.reload();
  if (!answer.ok) return warn(answer.status === 503 ? "No leader is answering" : `The server answers with status ${answer.status}`);

  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (page.querySelector("header").dataset.token !== document.querySelector("header").dataset.token) return location.reload();
  const [live, fresh] = [document.getElementById("live"), page.getElementById("live")];
  const focused = live.contains(document.activeElement) && document.activeElement.getAttribute("href");
  localise(fresh);
  update(live, fresh);
  if (focused && document.activeElement.getAttribute("href") !== focused) {
    [...live.querySelectorAll("a")].find((a) => a.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
  warn("");
}

localise(document);
(async () => {
  for (let pause = document.querySelector("[data-zoned]") ? 0 : 2000; document.getElementById("live"); pause = 2000) {
    await new Promise((wake) => setTimeout(wake, pause));
    if (!document.hidden) await refresh().catch(() => warn(navigator.onLine ? "The server is not answering" : "This browser is offline"));
  }
})();
