"""Pictures and notebook views. A flow becomes one `Diagram`, which `mermaid` and `graphviz` each write out."""
