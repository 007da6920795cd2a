// Unsaved work, kept in the browser so that a reload or a closed tab loses none of it.

export class Backup {
  #isOurs = false; // a tab with nothing unsaved must leave another tab's backup alone

  constructor(path) {
    this.key = `dsl2graph draft ${path}`;
  }

  read() {
    try {
      const work = JSON.parse(localStorage.getItem(this.key));
      this.#isOurs = Boolean(work);
      return work;
    } catch {
      return null;
    }
  }

  /** `work` is null once all is saved. */
  keep(work) {
    try {
      if (work) localStorage.setItem(this.key, JSON.stringify(work));
      else if (this.#isOurs) localStorage.removeItem(this.key);
      this.#isOurs = Boolean(work);
    } catch {
      // The storage is full or switched off. The browser still asks before it leaves the page.
    }
  }
}
