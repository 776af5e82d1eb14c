# Embeds data files in the program.
