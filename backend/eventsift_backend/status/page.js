// The URL may contain a password, which fetch refuses.
const pageUrl = location.origin + location.pathname;

async function refreshPage() {
  const offline = document.getElementById("offline");
  try {
    const reply = await fetch(pageUrl);
    if (!reply.ok) throw new Error(reply.statusText);
    const main = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
    // Only what changed is replaced, so that open lists, selections and scrolling stay.
    const listParts = (root) => [...root.querySelectorAll("[data-part]")];
    const listPartNames = (root) => listParts(root).map((part) => part.dataset.part).join();
    if (listPartNames(main) !== listPartNames(document)) document.querySelector("main").replaceWith(main);
    else listParts(main).forEach((part) => {
      const currentPart = document.querySelector(`[data-part="${part.dataset.part}"]`);
      currentPart.querySelectorAll("details").forEach((list, n) => part.querySelectorAll("details")[n]?.toggleAttribute("open", list.open));
      if (!part.isEqualNode(currentPart)) currentPart.replaceWith(part);
    });
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
}

document.addEventListener("click", async (event) => {
  const { action, project, round, key, question } = event.target.dataset;
  if (!action || (question && !confirm(question))) return;
  const body = JSON.stringify({ project, key, round: Number(round) });
  const reply = await fetch(new URL(action, pageUrl), { method: "POST", headers: { "Content-Type": "application/json" }, body });
  if (!reply.ok) alert((await reply.json()).error);
  refreshPage();
});

setInterval(() => document.hidden || refreshPage(), 4000);
