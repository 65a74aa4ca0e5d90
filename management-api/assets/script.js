// The copy button, and periodic refresh of `data-live` elements. The pages also work without JavaScript.

const REFRESH_INTERVAL_MS = 2000;

for (const button of document.querySelectorAll("[data-copy]")) {
  const source = document.getElementById(button.getAttribute("data-copy") ?? "");
  button.addEventListener("click", async () => {
    if (!source) return;
    getSelection()?.selectAllChildren(source);
    await navigator.clipboard.writeText(source.textContent ?? "");
    button.textContent = "Copied";
  });
}

/**
 * Returns the element's HTML without CSRF tokens, which differ in every response.
 * @param {Element} element
 */
function getComparableHtml(element) {
  return element.innerHTML.replace(/name="token" value="[^"]*"/g, "");
}

/** Replaces each `data-live` element that has changed, unless it contains the focus. */
async function refreshElements() {
  if (document.hidden) return;
  const response = await fetch(location.href);
  document.getElementById("access-lost")?.toggleAttribute("hidden", ![401, 403].includes(response.status));
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const element of document.querySelectorAll("[data-live]")) {
    const updated = page.getElementById(element.id);
    if (!updated || element.contains(document.activeElement)) continue;
    if (getComparableHtml(updated) !== getComparableHtml(element)) element.replaceWith(updated);
  }
}

function scheduleRefresh() {
  setTimeout(() => refreshElements().catch(console.warn).finally(scheduleRefresh), REFRESH_INTERVAL_MS);
}

if (document.querySelector("[data-live]")) scheduleRefresh();
