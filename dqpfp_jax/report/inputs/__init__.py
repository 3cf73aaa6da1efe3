"""What a report is made from: test sets, folders of maps and runs."""
