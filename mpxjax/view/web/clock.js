// Play, pause, speed and scrub.
import { byId } from "viewer/dom";

export class Clock {
  constructor(redraw) {
    Object.assign(this, { redraw, position: 0, frames: 1, fps: 30 });
    this.play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
    byId("play").onclick = () => this.play(!this.playing);
    byId("scrub").oninput = ({ target }) => this.seek(target.valueAsNumber);
    addEventListener("keydown", (event) => {
      if (event.target.matches("input:not(#scrub), select")) return;
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step) this.seek(Math.round(this.position) + step);
      else if (event.key === " " && !event.target.matches("button")) this.play(!this.playing);
      else return;
      event.preventDefault();
    });
  }

  restart({ frames, fps }) {
    Object.assign(this, { frames, fps, position: 0 });
    byId("scrub").max = frames - 1;
  }

  play(playing) {
    Object.assign(this, { playing, position: Math.round(this.position), lastMs: null });
    byId("play").textContent = playing ? "Pause" : "Play";
    this.redraw();
  }

  seek(frame) {
    this.position = Math.max(0, Math.min(frame, this.frames - 1));
    this.play(false);
  }

  advance(nowMs) {
    if (this.playing && this.frames > 1) {
      const seconds = ((nowMs - (this.lastMs ?? nowMs)) / 1000) * byId("speed").value;
      this.position = (this.position + seconds * this.fps) % (this.frames - 1);
      this.lastMs = nowMs;
      this.redraw();
    }
    const frame = Math.round(this.position);
    byId("scrub").value = frame;
    const seconds = (frame / this.fps).toFixed(2);
    byId("time").textContent = `frame ${frame} / ${this.frames - 1} · ${seconds} s`;
  }
}
