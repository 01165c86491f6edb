/*
 * An abstract interpreter for CMake, shared by the files of this folder. If it cannot decide an
 * if(), it runs both branches, each under its own guard (see guard.h). It writes no file, runs no
 * program, and reads only inside the source tree.
 */
#pragma once

#include "depmirror/project/cmake/syntax.h"
#include "depmirror/project/source_tree.h"
#include "regex.h"
#include "value.h"

struct scope {
    struct scope *parent;
    struct table variables; /* of struct value */
    guard entry_condition;  /* its variables are only read under this guard */
    size_t size;
};

struct cmake_file {
    char *path;
    struct cmake_script script;
    bool referenced; /* another file includes it, so it is not run on its own */
    bool includes_marked;
    bool is_template;
    unsigned running;
    guard include_guard; /* under which its include_guard() has already run */
};

/* A CMake function or macro. */
struct routine {
    struct cmake_file *file;
    size_t start; /* the index of its function() or macro() command */
    bool is_macro;
    struct strings parameters;
    size_t work;    /* the total for all calls so far */
    unsigned visit; /* the `serial` of the last search that reached it */
    unsigned running;
};

struct cmake {
    struct source_tree *tree;
    struct guards guards;
    struct table files;          /* by real path */
    struct table defined;        /* the names that -D sets */
    struct table cache_defaults; /* the defaults of cache entries that -D could set */
    struct scope routine_names;  /* for each routine's name, its indexes in `routines` */
    ARRAY(struct routine *) routines;
    struct table declared; /* for each content name, the guard under which it has a declaration */
    struct table exists;   /* for each path, the guard under which an if(EXISTS) found it */
    guard default_options; /* every option has its default value */
    unsigned events;       /* numbers the declarations and populations of contents */

    struct scope *scope;
    struct scope *cache;
    struct scope *macro; /* the running macro's arguments, or NULL */
    struct scope shared; /* variables that unreferenced files share */
    struct cmake_file *file;
    const struct cmake_command *command;
    const struct cmake_file *caller_file;
    const struct cmake_command *caller; /* the outermost call of a routine, or NULL */
    guard condition;                    /* under which the current command runs */
    guard after_return;
    guard after_break;
    guard after_continue;

    bool silent;               /* this pass only collects `shared` variables */
    bool in_unreferenced;      /* the build may never read the current file */
    bool in_condition;         /* an if() or while() condition is being expanded */
    bool marking_includes;     /* includes are only being marked as `referenced` */
    bool has_blind_include;    /* an include() or add_subdirectory() had a path that is not known */
    bool has_blind_population; /* a content was populated whose name is not known */
    const char *unused;        /* why the build probably never reads the current file; or NULL */
    unsigned depth;
    unsigned serial;
    size_t work;
    size_t work_limit; /* the running loop or call stops at this much `work`; or 0 */
    size_t memory_used;
};

/* Gets a command's arguments, expanded for one combination of candidates. */
typedef void cmake_handler(struct cmake *cmake, char **words, size_t count);
/* Returns whether to keep a word. `state` starts as 0, and belongs to the filter. */
typedef bool cmake_filter(const char *word, char *state);

struct cmake_builtin {
    const char *name;
    cmake_handler *handler;
};

/* variables.c */
void cmake_scope_free(struct cmake *cmake, struct scope *scope);
/* Gets the candidates under the current condition. An unknown variable gives a placeholder. */
void cmake_get(struct cmake *cmake, const char *name, struct value *value);
/* Returns the text of the first candidate. Never NULL. */
char *cmake_get_first(struct cmake *cmake, const char *name);
void cmake_assign(struct cmake *cmake, struct scope *scope, const char *name, const char *text);
void cmake_set(struct cmake *cmake, const char *name, const char *text);
void cmake_set_unknown(struct cmake *cmake, const char *name);
void cmake_set_matches(struct cmake *cmake, const struct regex_match *match);

/* expand.c */
/* Expands the current command's arguments into packed lists of words. `filter` may be NULL. */
void cmake_expand(struct cmake *cmake, cmake_filter *filter, struct value *packed);
/* `quoted`, if given, gets a 'q' or a 'u' for each word. */
void cmake_unpack(const char *packed, struct strings *words, struct buffer *quoted);
/* Calls the handler for each combination of candidates, under that combination's guard. */
void cmake_apply(struct cmake *cmake, cmake_filter *filter, cmake_handler *handler);

/* condition.c */
/* Returns the part of `cmake->condition` in which the current if() or while() is true. */
guard cmake_evaluate_condition(struct cmake *cmake);

/* The condition that the variable behind a placeholder has no value, as if() sees it. */
guard cmake_when_unset(struct cmake *cmake, const char *placeholder);

bool cmake_is_false(const char *text);

/* platform.c */
struct platform;
void cmake_set_platform(struct cmake *cmake, const struct platform *platform);

/* content.c: FetchContent and CPM use only the first declaration of a name. */
/* Records a declaration. Returns the part of `when` in which CMake uses it for a download. */
guard cmake_declare_content(struct cmake *cmake, const char *name, guard when);
/* `added` says that CMake is sure to run the content's CMakeLists.txt. */
void cmake_populate_content(struct cmake *cmake, const char *name, guard when, bool added);
/* Notes that the build reads `path`, if that starts with a content's NAME_SOURCE_DIR. */
void cmake_enter_content(struct cmake *cmake, const char *path);
/* Marks what is declared but never populated as unused. */
void cmake_finish_contents(struct cmake *cmake);

/* declaration.c: reads the arguments of the commands that fetch. Texts may hold placeholders. */
cmake_filter cmake_keep_fetch_arguments;
/* Reads the current command. */
void cmake_read_fetches(struct cmake *cmake, char **words, size_t count,
                        struct dependencies *found);
/* The content that a command declares, in lower case. NULL if there is none. */
char *cmake_content_name(const char *command, char **words, size_t count);

/* data.c and text.c: the commands that compute values. */
extern const struct cmake_builtin cmake_data_builtins[];
extern const struct cmake_builtin cmake_text_builtins[];

/* fetch.c */
/* Records what the current command fetches. Returns false if it is not a fetch command. */
bool cmake_run_fetch_command(struct cmake *cmake);
bool cmake_is_fetch_command(const struct cmake_command *command);
bool cmake_declares_dependency(const char *name);
/* For something that no -D can resolve. */
void cmake_report_unresolved(struct cmake *cmake, const char *text, const char *reason);

/* shell.c */
/* The URLs and refs that it adds may hold placeholders. The word COMMAND starts a new command. */
void shell_find_fetches(char *const *words, size_t count, struct dependencies *found);

/* effects.c: these read the unexpanded text, and return true when in doubt. */
/* Whether the command or block at this index of the current file may lead to a fetch. */
bool cmake_may_reach_fetch(struct cmake *cmake, size_t start);
/* Whether a call may change anything that its caller can see. */
bool cmake_has_effects(struct cmake *cmake, const struct routine *routine);

/* run.c */
void cmake_run(struct cmake *cmake, size_t from, size_t to);
bool cmake_over_budget(const struct cmake *cmake);
/* Returns NULL if `name` is not in the table, which ends with a NULL name. */
cmake_handler *cmake_find_builtin(const struct cmake_builtin *builtins, const char *name);

/* include.c */
/* NULL if there is no such file in the tree. */
struct cmake_file *cmake_load(struct cmake *cmake, const char *path);

/* Runs the project in a SOURCE_DIR above the root. One under the root is read later in any case. */
void cmake_run_local_project(struct cmake *cmake, const char *directory);
/* The same for the script of a `cmake -P`. */
void cmake_run_script(struct cmake *cmake, const char *path);
void cmake_run_file(struct cmake *cmake, struct cmake_file *file);
/* A NULL `binary` stands for the directory that CMake would choose. */
void cmake_enter_directory(struct cmake *cmake, const char *directory, const char *binary);
/* Resolves `path` against the current source directory. */
char *cmake_source_path(struct cmake *cmake, const char *path);
extern const struct cmake_builtin cmake_file_builtins[];
