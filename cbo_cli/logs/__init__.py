"""Reading a log of experiments into a problem and a history, and appending rows to it.

`tables` turns a file into cells, `columns` and `dates` turn cells into values, `roles` decides what each row
and column means, and `load` runs those steps in turn. A function that takes `notices` appends to that list a
sentence for the user about each assumption that it makes.
"""
