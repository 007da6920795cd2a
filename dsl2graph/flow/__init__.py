"""The one intermediate form: steps, explicit links and nested blocks. Layouts and spellings end here."""
