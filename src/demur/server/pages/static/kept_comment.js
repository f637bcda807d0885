// Carries a comment across a sign-in. The tab keeps it, so the server stores nothing for one who is signed out.
"use strict";

{
  const wayBack = document.getElementById("way-back");
  const typed = document.getElementById("kept-comment");
  const kept = JSON.parse(sessionStorage.getItem("kept-comment"));

  if (typed) {
    const path = wayBack.dataset.then.split("?")[0];
    sessionStorage.setItem("kept-comment", JSON.stringify({ path, comment: typed.value }));
  } else if (kept && !wayBack) {
    sessionStorage.removeItem("kept-comment");
    // On any other page it is only shown, so that it cannot be recorded on the wrong case.
    const field = kept.path === location.pathname && document.querySelector("textarea[name=comment]");
    const notice = Object.assign(document.createElement("p"), { className: "banner", role: "status" });
    notice.textContent = field
      ? "Your verdict was not recorded. Your comment is kept below; give the verdict again."
      : `Your verdict was not recorded. Your comment was: ${kept.comment}`;
    if (field) field.value = kept.comment;
    document.querySelector("main").prepend(notice);
  }
}
