"""How the offline model makes its answers: from the words of the prompt, with no understanding of them."""
