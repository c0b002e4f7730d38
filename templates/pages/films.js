// Draws one frame of each of FILMS, chosen by sliders that the films share.
const GAP = 65535, SHARPNESS = 2, HEIGHT = 340;
const sliders = new Map();
const short = (value, digits) => String(Number(value.toPrecision(digits))).replace("-", "\u2212");

function roundTicks(low, high) {
  const rough = (high - low) / 6, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step - 1e-9), last = Math.floor(high / step + 1e-9);
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

function drawTicks(pen, [low, high], align, placeOf) {
  pen.textAlign = align;
  for (const tick of roundTicks(low, high)) {
    pen.fillText(short(tick, 12), ...placeOf((tick - low) / (high - low)));
  }
}

function drawImage(pen, colours, columns, steps, ...box) {
  const image = new ImageData(columns, steps.length / columns);
  steps.forEach((step, index) => {
    const row = image.height - 1 - Math.floor(index / columns);
    if (step !== GAP) image.data.set(colours[step >> 8], 4 * (row * columns + (index % columns)));
  });
  const source = new OffscreenCanvas(image.width, image.height);
  source.getContext("2d").putImageData(image, 0, 0);
  pen.drawImage(source, ...box);
}

function drawFrame(film) {
  const size = film.colours ? film.side ** 2 : film.side;
  const index = film.sliders.reduce((at, { name, stops }) => at * stops.length + sliders.get(name).input.valueAsNumber, 0);
  const steps = film.steps.subarray(index * size, (index + 1) * size);
  const pen = film.canvas.getContext("2d"), full = film.canvas.width / SHARPNESS;
  pen.reset();
  pen.scale(SHARPNESS, SHARPNESS);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", strokeStyle: "#8c959f" });
  const room = full - (film.colours ? 160 : 96), tall = HEIGHT - 72;
  const width = film.aspect ? Math.min(room, tall / film.aspect) : room;
  const height = film.aspect ? width * film.aspect : tall;
  const left = 72 + (room - width) / 2, top = 28 + (tall - height) / 2, bottom = top + height;
  const [low, high] = film.range, margin = 0.05 * (high - low);
  const upwards = film.colours ? film.extent.slice(2) : [low - margin, high + margin];
  drawTicks(pen, film.extent, "center", (at) => [left + at * width, bottom + 13]);
  drawTicks(pen, upwards, "right", (at) => [left - 6, bottom - at * height]);
  pen.strokeRect(left, top, width, height);
  if (film.colours) {
    const scale = Uint16Array.from(film.colours, (_, level) => level << 8);
    drawImage(pen, film.colours, film.side, steps, left, top, width, height);
    drawImage(pen, film.colours, 1, scale, left + width + 12, top, 12, height);
    drawTicks(pen, film.range, "left", (at) => [left + width + 30, bottom - at * height]);
  } else {
    const heightOf = (step) => bottom - (height * (0.05 + step / GAP)) / 1.1;
    pen.beginPath();
    steps.forEach((step, at) => {
      const move = at && steps[at - 1] !== GAP ? "lineTo" : "moveTo";
      if (step !== GAP) pen[move](left + (width * at) / (size - 1), heightOf(step));
    });
    Object.assign(pen, { strokeStyle: "#1f5fa8", lineWidth: 2, lineJoin: "round" }).stroke();
  }
  Object.assign(pen, { font: "14px system-ui, sans-serif", textAlign: "center" });
  pen.fillText(film.title, left + width / 2, top - 14);
  pen.fillText(film.labels[0], left + width / 2, bottom + 33);
  pen.rotate(-Math.PI / 2);
  if (film.colours) pen.fillText(film.labels[1], -top - height / 2, left - 50);
}

function showFrames() {
  for (const [name, { input, output, stops }] of sliders) {
    output.value = `${name} = ${short(stops[input.valueAsNumber], 5)}`;
  }
  FILMS.forEach(drawFrame);
}

function addSlider({ name, stops, time }) {
  const label = document.getElementById("sliders").appendChild(document.createElement("label"));
  const input = Object.assign(document.createElement("input"), { type: "range", name, max: stops.length - 1 });
  const output = document.createElement("output");
  Object.assign(input, { value: time ? 0 : stops.length >> 1, oninput: showFrames });
  label.append(input, output);
  sliders.set(name, { input, output, stops, time });
}

for (const film of FILMS) {
  film.steps = new Uint16Array(Uint8Array.from(atob(film.steps), (byte) => byte.charCodeAt(0)).buffer);
  film.canvas = document.getElementById("films").appendChild(document.createElement("canvas"));
  Object.assign(film.canvas, { width: SHARPNESS * (FILMS.length > 1 ? 450 : 640), height: SHARPNESS * HEIGHT });
  film.sliders.filter(({ name }) => !sliders.has(name)).forEach(addSlider);
}
showFrames();

let timer = null;
document.getElementById("play").onclick = ({ target }) => {
  const [{ input, stops }] = sliders.values();
  const advance = () => {
    input.value = (input.valueAsNumber + 1) % stops.length;
    showFrames();
  };
  timer = timer ? clearInterval(timer) : setInterval(advance, 4000 / stops.length);
  target.textContent = timer ? "Pause" : "Play";
};
