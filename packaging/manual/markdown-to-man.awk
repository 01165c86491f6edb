# Turns a page of the docs into a manual page. Set `file` (NAME.SECTION), `about` and `version`.
# It knows what the docs use: headings, paragraphs, lists, tables, code, links and emphasis.

function replace_all(text, old, new,    done, at) {
    while ((at = index(text, old))) {
        done = done substr(text, 1, at - 1) new
        text = substr(text, at + length(old))
    }
    return done text
}

function escape(text) {
    text = replace_all(replace_all(text, "\\", "\\e"), "-", "\\-")
    text = replace_all(replace_all(text, "'", "\\(aq"), "~", "\\(ti")
    return "\\&" replace_all(text, "…", "...")
}

# Code and emphasis may go on in the next line.
function inline(text,    label, count, parts, i) {
    while (match(text, /\[[^][]*\]\([^()]*\)/)) {
        label = substr(text, RSTART + 1)
        label = substr(label, 1, index(label, "](") - 1)
        text = substr(text, 1, RSTART - 1) label substr(text, RSTART + RLENGTH)
    }
    count = split(replace_all(escape(text), "**", "`"), parts, "`")
    text = parts[1]
    for (i = 2; i <= count; i++)
        text = text ((bold = !bold) ? "\\fB" : "\\fR") parts[i]
    return text
}

# The first cell is the term and the last its meaning. Those between go by their heading.
function table_row(    count, cells, i) {
    count = split(replace_all(substr($0, 3, length($0) - 4), "\\|", "|"), cells, / \| /)
    if (!columns) {
        for (columns = 1; columns < count; columns++)
            heading[columns] = cells[columns]
        return
    }
    print ".TP\n" inline(cells[1]) "\n" inline(cells[count])
    for (i = 2; i < count; i++)
        print ".br\n" inline(heading[i] ": " cells[i])
}

BEGIN {
    name = substr(file, 1, length(file) - 2)
    printf ".TH %s %s \"\" \"depmirror %s\"\n", toupper(name), substr(file, length(file)), version
    printf ".nh\n.ad l\n.SH NAME\n%s \\- %s\n", name, about
}

/^```/ { print (code = !code) ? ".PP\n.RS 2\n.EX" : ".EE\n.RE"; next }
code { print escape($0); next }
/^$/ { parted = 1; columns = 0; next }
/^# / { pending = "DESCRIPTION"; next }
/^## / { pending = ""; print ".SH " toupper(substr($0, 4)); parted = 0; next }
/^### / { print ".SS " inline(substr($0, 5)); parted = 0; next }
pending { print ".SH " pending; pending = ""; parted = 0 }
/^\|-/ { next }
/^\|/ { table_row(); next }
/^- / { print ".IP \\(bu 2\n" inline(substr($0, 3)); parted = 0; next }
{ sub(/^ +/, ""); print (parted ? ".PP\n" : "") inline($0); parted = 0 }

END {
    print ".SH SEE ALSO"
    split("depmirror.1 depmirror.conf.5 depmirror.lock.5", pages, " ")
    for (i = 1; i in pages; i++)
        if (pages[i] != file)
            printf ".BR %s (%s),\n", substr(pages[i], 1, length(pages[i]) - 2),
                substr(pages[i], length(pages[i]))
    print "and the pages in\n.I share/doc/depmirror/docs\nunder the prefix that depmirror is installed in."
}
