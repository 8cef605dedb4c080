for (const section of document.querySelectorAll(".recording")) {
  const [audio, lanes, now, zoom] = ["audio", ".lanes", ".now", "input"].map((part) => section.querySelector(part));
  const length = Number(section.dataset.length);
  const follow = () => {
    const view = lanes.parentElement;
    now.style.left = `${Math.min(100, (100 * (audio?.currentTime ?? 0)) / length)}%`;
    if (now.offsetLeft < view.scrollLeft || now.offsetLeft > view.scrollLeft + view.clientWidth) {
      view.scrollLeft = now.offsetLeft - view.clientWidth / 4;
    }
  };
  zoom.addEventListener("input", () => {
    lanes.style.width = `${100 * 2 ** zoom.value}%`;
    follow();
  });
  if (!audio) continue;
  audio.addEventListener("timeupdate", follow);
  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
  });
  lanes.addEventListener("click", (event) => {
    const box = lanes.getBoundingClientRect();
    audio.currentTime = Number(event.target.dataset.at ?? (length * (event.clientX - box.left)) / box.width);
    audio.play();
  });
}
