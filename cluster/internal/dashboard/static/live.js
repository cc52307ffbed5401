// Fetches the page again every two seconds, and swaps in the part that changes.

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const today = date.toDateString() === new Date().toDateString();
    time.textContent = date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium", hourCycle: "h23" });
  }
}

async function refresh() {
  const answer = await fetch(location.href).catch(() => null);
  if (answer?.status === 401 || answer?.status === 404) return location.reload();
  document.getElementById("stale").hidden = Boolean(answer?.ok);
  if (!answer?.ok) return;

  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById("live");
  const old = document.getElementById("live");
  localise(fresh);
  if (!getSelection().isCollapsed || fresh.isEqualNode(old)) return;
  const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
  old.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((a) => a.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

localise(document);
(async () => {
  while (document.getElementById("live")) {
    await new Promise((wake) => setTimeout(wake, 2000));
    if (!document.hidden) await refresh().catch(() => {});
  }
})();
