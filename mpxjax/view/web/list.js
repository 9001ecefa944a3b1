// The manifest, a page at a time. The server searches and sorts.
import { ask } from "viewer/data";
import { byId, element, showError } from "viewer/dom";

const WITHOUT_COPY = ["rot_dev_mean", "rot_dev_max", "root_dev"];
const HEADINGS = ["clip", "body", "copy", "result"];

export class List {
  constructor(open) {
    Object.assign(this, { open, heading: "result", descending: true, page: 0, asked: 0, rows: [] });
    byId("list").hidden = false;
    for (const heading of HEADINGS) {
      byId(`sort-${heading}`).onclick = () => {
        const worstFirst = heading === "copy" || heading === "result";
        this.descending = heading === this.heading ? !this.descending : worstFirst;
        this.heading = heading;
        this.load(0);
      };
    }
    byId("search").oninput = () => this.load(0);
    byId("measure").onchange = () => {
      Object.assign(this, { heading: "result", descending: true });
      byId("sort-copy").disabled = WITHOUT_COPY.includes(byId("measure").value);
      this.load(0);
    };
    byId("previous").onclick = () => this.load(this.page - 1);
    byId("next").onclick = () => this.load(this.page + 1);
    this.load(0);
  }

  async load(page) {
    const measure = byId("measure").value;
    const columns = { clip: "clip", body: "body", copy: `copy_${measure}`, result: measure };
    const { heading, descending } = this;
    const ticket = ++this.asked;
    const search = byId("search").value;
    const query = { search, sort: columns[heading], descending, page };
    const answer = await ask("rows", query).catch(showError);
    if (!answer || ticket !== this.asked) return;

    const { first, total, rows } = answer;
    this.page = answer.page;
    this.rows = rows.map((row) => ({ row, line: this.line(row, columns) }));
    byId("rows").replaceChildren(...this.rows.map(({ line }) => line));
    byId("table").scrollTop = 0;
    const [from, to, all] = [first + 1, first + rows.length, total].map((n) => n.toLocaleString("en"));
    byId("range").textContent = total ? `${from}–${to} of ${all}` : "Nothing matches";
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + rows.length >= total;
    for (const other of HEADINGS) {
      const direction = descending ? "descending" : "ascending";
      byId(`sort-${other}`).parentElement.ariaSort = other === heading ? direction : null;
    }
    this.mark(this.scene);
  }

  line(row, columns) {
    const line = element("tr", "", { tabIndex: 0 });
    const copy = row[columns.copy]?.toFixed(2) ?? "–";
    const result = row[columns.result]?.toFixed(2) ?? (row.status === "optimised" ? "–" : row.status);
    line.append(...[row.clip, row.body, copy, result].map((text) => element("td", text)));
    line.onclick = () => this.open(row.clip, row.body);
    line.onkeydown = ({ key }) => key === "Enter" && line.click();
    return line;
  }

  mark(scene) {
    this.scene = scene;
    for (const { row, line } of this.rows) {
      line.classList.toggle("shown", row.clip === scene?.clip && scene.chosen.includes(row.body));
    }
  }
}
