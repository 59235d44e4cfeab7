remove_tree "$arrivals"
note_holdings
