// Each step number spoils what the page plays in another way, while the call itself goes on.
export function act({ step }) {
  const video = document.querySelector("video");
  if (step === 1) video.pause();
  if (step === 2) video.remove();
  if (step === 3) video.muted = true;
}
