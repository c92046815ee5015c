addEventListener("change", () => {
  const [kind, name] = ["kind", "class"].map((id) => document.getElementById(id).value);
  let count = 0;
  for (const card of document.querySelectorAll("figure")) {
    const own = card.dataset;
    card.hidden = (kind && own.kind !== kind) || (name && own.label !== name && own.suggested !== name);
    count += !card.hidden;
  }
  document.getElementById("count").value = count;
});
