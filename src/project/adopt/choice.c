#include "choice.h"

#include <stdlib.h>
#include <string.h>

#define HEADS "refs/heads/"
#define TAGS "refs/tags/"

struct chooser {
    struct choice *choice;
    const struct clone *clone;
    const struct clone_remote *remote;
    struct walk *walk;
    struct view_refs refs; /* Under upstream's names. */
    struct oids commits;   /* Those that no ref names. */
    struct oids history;   /* The commits that are known to be upstream's. */
    struct oids fetched;   /* What FETCH_HEAD has from this remote. */
};

void claims_add(struct claims *claims, const char *url, const struct oid *commit, bool may_be_local)
{
    SCOPED char *key = text_format("%s %s %d", url, oid_text(commit).hex, may_be_local);
    struct claim claim = {.commit = *commit, may_be_local};
    if (table_get(&claims->seen, key) || !repo_name_parse(&claim.repo, url, IGNORE_ERROR))
        return;
    table_set(&claims->seen, key, claims);
    ARRAY_PUSH(claims, claim);
}

void claims_free(struct claims *claims)
{
    for (size_t i = 0; i < claims->count; i++)
        repo_name_free(&claims->items[i].repo);
    free(claims->items);
    table_free(&claims->seen, NULL);
}

/* An object that is missing counts as a commit: a ref may name one that never arrived. */
static struct oid commit_of(const struct chooser *chooser, const struct oid *id)
{
    struct oid peeled;
    enum object_type type;
    objects_peel(chooser->walk->objects, id, &peeled, &type);
    return peeled;
}

/* Adds the history of `tip` to `found`, except for the commits in `known`. */
static void walk_history(const struct chooser *chooser, const struct oid *tip,
                         const struct oids *known, struct oids *found)
{
    struct objects *objects = chooser->walk->objects;
    struct oid start = commit_of(chooser, tip);
    size_t next = found->count;
    if (!oids_contain(known, &start))
        oids_add(found, &start);
    for (; next < found->count; next++) {
        SCOPED_OBJECT struct object commit = {0};
        SCOPED_OIDS struct oids parents = {0};
        struct oid id = found->items[next];
        if (objects_find(objects, &id) != OBJECT_ABSENT &&
            objects_read(objects, &id, &commit, IGNORE_ERROR) && commit.type == OBJECT_COMMIT)
            object_parents(&commit, &parents);
        for (size_t i = 0; i < parents.count; i++)
            if (!oids_contain(known, &parents.items[i]))
                oids_add(found, &parents.items[i]);
    }
}

static void trust(struct chooser *chooser, const struct oid *tip)
{
    walk_history(chooser, tip, &chooser->history, &chooser->history);
}

static bool is_trusted(const struct chooser *chooser, const struct oid *tip)
{
    struct oid commit = commit_of(chooser, tip);
    return oids_contain(&chooser->history, &commit);
}

static bool has_local_work(const struct chooser *chooser, const struct oid *tip)
{
    SCOPED_OIDS struct oids unknown = {0};
    if (chooser->clone->made_here.count && !chooser->remote->is_the_clone)
        walk_history(chooser, tip, &chooser->history, &unknown);
    for (size_t i = 0; i < unknown.count; i++)
        if (oids_contain(&chooser->clone->made_here, &unknown.items[i]))
            return true;
    return false;
}

static void take_ref(struct chooser *chooser, const char *name, const struct oid *id)
{
    view_refs_add(&chooser->refs, &(struct view_ref){(char *)name, .oid = *id});
    trust(chooser, id);
}

/* Maps a local ref back through "+SOURCE:DESTINATION". `weight` gets how exactly it matches. */
static char *map_back(const char *refspec, const char *name, size_t *weight)
{
    const char *source = refspec + (*refspec == '+');
    const char *colon = strchr(source, ':');
    if (!colon)
        return NULL;
    const char *destination = colon + 1;
    const char *from_star = memchr(source, '*', (size_t)(colon - source));
    const char *to_star = strchr(destination, '*');
    *weight = strlen(destination);
    if (!from_star || !to_star)
        return text_equal(destination, name) ? text_slice(source, (size_t)(colon - source)) : NULL;
    size_t before = (size_t)(to_star - destination);
    size_t after = strlen(to_star + 1);
    if (strlen(name) <= before + after || strncmp(name, destination, before) != 0 ||
        !text_ends_with(name, to_star + 1))
        return NULL;
    return text_format("%.*s%.*s%.*s", (int)(from_star - source), source,
                       (int)(strlen(name) - before - after), name + before,
                       (int)(colon - from_star - 1), from_star + 1);
}

/* The name that upstream has for a remote-tracking branch, or NULL. */
static char *upstream_branch(const struct clone_remote *remote, const char *name)
{
    SCOPED char *usual = text_format(HEADS "*:refs/remotes/%s/*", remote->name ? remote->name : "");
    size_t best_weight = 0;
    SCOPED char *best = NULL;
    for (size_t i = 0; i <= remote->refspecs.count; i++) {
        size_t weight = 0;
        SCOPED char *mapped =
            map_back(i < remote->refspecs.count ? remote->refspecs.items[i] : usual, name, &weight);
        if (mapped && weight > best_weight) {
            text_replace(&best, mapped);
            best_weight = weight;
        }
    }
    bool is_branch = best && text_after(best, HEADS) && ref_name_is_valid(best) &&
                     !text_equal(best, HEADS "HEAD");
    return text_copy(is_branch && text_after(name, "refs/remotes/") ? best : NULL);
}

static bool is_main_remote(const struct chooser *chooser)
{
    return chooser->remote == chooser->clone->remotes.items;
}

/* `git clone --bare` and `--mirror` put upstream's branches where a clone has its own. */
static bool has_branches_in_place(const struct chooser *chooser)
{
    const struct clone_remote *remote = chooser->remote;
    bool in_place = remote->name && !remote->refspecs.count && is_main_remote(chooser);
    for (size_t i = 0; i < remote->refspecs.count; i++) {
        SCOPED char *mapped = map_back(remote->refspecs.items[i], HEADS "any", &(size_t){0});
        in_place |= text_equal(mapped, HEADS "any");
    }
    return remote->is_the_clone || (chooser->clone->is_bare && in_place);
}

/* `git clone` writes packed-refs. A loose ref came later, by a fetch or else by local work. */
static const struct oid *value_from_upstream(const struct chooser *chooser,
                                             const struct view_ref *ref)
{
    const struct view_ref *packed = view_refs_find(&chooser->clone->packed, ref->name);
    if (chooser->remote->is_the_clone || oids_contain(&chooser->fetched, &ref->oid))
        return &ref->oid;
    return packed ? &packed->oid : NULL;
}

static void choose_branches(struct chooser *chooser)
{
    const struct view_refs *all = &chooser->clone->refs;
    for (size_t i = 0; i < all->count; i++) {
        SCOPED char *name = upstream_branch(chooser->remote, all->items[i].name);
        if (name)
            take_ref(chooser, name, &all->items[i].oid);
    }
    bool in_place = !chooser->refs.count && has_branches_in_place(chooser);
    for (size_t i = 0; in_place && i < all->count; i++) {
        const struct view_ref *ref = &all->items[i];
        const struct oid *id =
            text_after(ref->name, HEADS) ? value_from_upstream(chooser, ref) : NULL;
        if (id && !has_local_work(chooser, id))
            take_ref(chooser, ref->name, id);
    }
    view_refs_sort(&chooser->refs);
}

/* A fetch that names a branch or a commit may write no ref. */
static void choose_fetched(struct chooser *chooser)
{
    const struct clone *clone = chooser->clone;
    CLEANUP(view_refs_free) struct view_refs named = {0};
    for (size_t i = 0; i < clone->fetched.count; i++) {
        const struct clone_fetched *fetched = &clone->fetched.items[i];
        if (!text_equal(fetched->source, chooser->remote->repo.name))
            continue;
        trust(chooser, &fetched->oid);
        oids_add(&chooser->commits, &fetched->oid);
        if (fetched->ref && !view_refs_find(&chooser->refs, fetched->ref))
            view_refs_add(&named, &(struct view_ref){fetched->ref, .oid = fetched->oid});
    }
    for (size_t i = 0; i < named.count; i++)
        view_refs_add(&chooser->refs, &named.items[i]);
    view_refs_sort(&chooser->refs);
}

/* After `git remote set-url`, the remote stands for what was cloned until it is fetched from. */
static bool was_cloned(const struct chooser *chooser)
{
    const char *source = chooser->clone->cloned_from;
    return is_main_remote(chooser) &&
           (!source || text_equal(source, chooser->remote->repo.name) ||
            (!chooser->fetched.count && !chooser->clone->has_other_sources));
}

static bool is_by_a_user(const struct chooser *chooser, const struct object *commit)
{
    const char *line = strstr(commit->data, "\ncommitter ");
    const char *email = line ? strchrnul(line, '<') : "";
    for (size_t i = 0; i < chooser->clone->users.count; i++)
        if (text_after(email, chooser->clone->users.items[i]))
            return true;
    return false;
}

/*
 * `git gc` packs local tags too. If the reflog is complete and the clone has one source, a commit
 * came from there unless a user of the clone made it. Some commands write no reflog entry, so the
 * committer counts too.
 */
static bool must_have_been_fetched(const struct chooser *chooser, const struct oid *tip)
{
    SCOPED_OIDS struct oids unknown = {0};
    if (!chooser->clone->cloned_from || chooser->clone->has_other_sources)
        return false;
    walk_history(chooser, tip, &chooser->history, &unknown);
    for (size_t i = 0; i < unknown.count; i++) {
        SCOPED_OBJECT struct object commit = {0};
        struct objects *objects = chooser->walk->objects;
        if (objects_find(objects, &unknown.items[i]) != OBJECT_ABSENT &&
            (!objects_read(objects, &unknown.items[i], &commit, IGNORE_ERROR) ||
             commit.type != OBJECT_COMMIT || is_by_a_user(chooser, &commit)))
            return false;
    }
    return true;
}

/* The value of a tag that git got from this remote, or NULL. */
static const struct oid *fetched_tag(const struct chooser *chooser, const struct view_ref *tag)
{
    const struct oid *id = value_from_upstream(chooser, tag);
    if (chooser->remote->is_the_clone)
        return id;
    return id && was_cloned(chooser) && !has_local_work(chooser, id) &&
                   (!chooser->clone->was_repacked || must_have_been_fetched(chooser, id))
               ? id
               : NULL;
}

static void choose_tags(struct chooser *chooser)
{
    const struct view_refs *all = &chooser->clone->refs;

    CLEANUP(view_refs_free) struct view_refs tags = {0};
    for (size_t i = 0; i < all->count; i++) {
        struct view_ref tag = all->items[i];
        if (!text_after(tag.name, TAGS) || view_refs_find(&chooser->refs, tag.name))
            continue;
        const struct oid *original = fetched_tag(chooser, &tag);
        if (original)
            tag.oid = *original;
        else if (!is_trusted(chooser, &tag.oid))
            continue;
        view_refs_add(&tags, &tag);
    }
    for (size_t i = 0; i < tags.count; i++)
        take_ref(chooser, tags.items[i].name, &tags.items[i].oid);
    view_refs_sort(&chooser->refs);
}

static void choose_claimed(struct chooser *chooser, const struct claims *claims)
{
    const struct clone *clone = chooser->clone;
    for (size_t i = 0; i < claims->count; i++) {
        const struct claim *claim = &claims->items[i];
        if (!text_equal(claim->repo.name, chooser->remote->repo.name) ||
            objects_find(chooser->walk->objects, &claim->commit) == OBJECT_ABSENT)
            continue;
        /* A commit that was not made here may still be a colleague's, or a private fork's. */
        bool is_plausible =
            !claim->may_be_local || (clone->has_reflog && !clone->has_other_sources);
        if (is_trusted(chooser, &claim->commit) ||
            (is_plausible && !has_local_work(chooser, &claim->commit))) {
            trust(chooser, &claim->commit);
            oids_add(&chooser->commits, &claim->commit);
        }
    }
    /* In a partial clone, it may be the only commit that has its files. */
    if (!oid_is_zero(&clone->head) &&
        (chooser->remote->is_the_clone || is_trusted(chooser, &clone->head))) {
        trust(chooser, &clone->head);
        oids_add(&chooser->commits, &clone->head);
    }
}

static void list_left_out(const struct chooser *chooser)
{
    const struct clone *clone = chooser->clone;
    for (size_t i = 0; i < clone->refs.count; i++) {
        const struct view_ref *ref = &clone->refs.items[i];
        if ((view_name_is_standard(ref->name) || text_equal(ref->name, "refs/stash")) &&
            !is_trusted(chooser, &ref->oid))
            strings_add(&chooser->choice->left_out, ref->name);
    }
    if (!clone->head_ref && !oid_is_zero(&clone->head) && !is_trusted(chooser, &clone->head))
        strings_add(&chooser->choice->left_out, "HEAD");
}

static uint32_t measure_depth(struct walk *walk, const struct oid *tip)
{
    if (walk_holds(walk, tip, DEPTH_FULL, NULL))
        return DEPTH_FULL;
    if (!walk_holds(walk, tip, 2, NULL))
        return walk_holds(walk, tip, 1, NULL);
    CLEANUP(need_free) struct need need = {.depth = DEPTH_FULL};
    SCOPED_GAP struct gap gap = {0};
    oids_add(&need.wants, tip);
    return walk_gap(walk, &need, &gap, IGNORE_ERROR) ? gap.whole_depth : 2;
}

static void add_if_servable(struct chooser *chooser, struct view_ref ref, struct view_refs *list)
{
    struct oid commit = commit_of(chooser, &ref.oid);
    ref.peeled = oid_equal(&commit, &ref.oid) ? (struct oid){0} : commit;
    ref.held_depth = measure_depth(chooser->walk, &ref.oid);
    oids_add(&chooser->choice->tips, &ref.oid);
    if (ref.held_depth)
        view_refs_add(list, &ref);
}

/* git records upstream's default branch only if it has fetched it. */
static char *find_default_branch(const struct chooser *chooser)
{
    const struct clone *clone = chooser->clone;
    const struct clone_remote *remote = chooser->remote;
    const struct view_refs *refs = &chooser->choice->view.refs;
    SCOPED char *name = text_format("refs/remotes/%s/HEAD", remote->name ? remote->name : "");
    SCOPED char *tracked = ref_name_is_valid(name) ? clone_read_symref(clone, name) : NULL;
    if (tracked)
        return upstream_branch(remote, tracked);
    bool in_place = has_branches_in_place(chooser);
    if (in_place && clone->head_ref && view_refs_find(refs, clone->head_ref))
        return text_copy(clone->head_ref);

    /* A bundle has only the commit of HEAD. */
    const struct view_ref *listed = view_refs_find(&clone->refs, name);
    const struct oid *head = listed                                   ? &listed->oid
                             : in_place && !oid_is_zero(&clone->head) ? &clone->head
                                                                      : NULL;
    const char *found = NULL;
    for (size_t i = 0; i < refs->count; i++) {
        const struct view_ref *ref = &refs->items[i];
        bool is_usual =
            text_equal(ref->name, HEADS "main") || text_equal(ref->name, HEADS "master");
        if (text_after(ref->name, HEADS) &&
            (head ? oid_equal(head, &ref->oid) && (is_usual || !found) : is_usual && !found))
            found = ref->name;
    }
    return text_copy(found);
}

static void build_view(struct chooser *chooser)
{
    struct view *view = &chooser->choice->view;
    for (size_t i = 0; i < chooser->refs.count; i++)
        add_if_servable(chooser, chooser->refs.items[i], &view->refs);
    SCOPED_OIDS struct oids named = {0};
    for (size_t i = 0; i < view->refs.count; i++) {
        oids_add(&named, &view->refs.items[i].oid);
        oids_add(&named, &view->refs.items[i].peeled);
    }
    for (size_t i = 0; i < chooser->commits.count; i++) {
        struct oid_text id = oid_text(&chooser->commits.items[i]);
        if (!oids_contain(&named, &chooser->commits.items[i]))
            add_if_servable(chooser, (struct view_ref){id.hex, .oid = chooser->commits.items[i]},
                            &view->kept);
    }
    view_refs_sort(&view->kept);
    view->head = find_default_branch(chooser);
    if (view->head && !view_refs_find(&view->refs, view->head))
        text_replace(&view->head, NULL);
}

void choice_make(struct choice *choice, const struct clone *clone,
                 const struct clone_remote *remote, const struct claims *claims, struct walk *walk)
{
    struct chooser chooser = {choice, clone, remote, .walk = walk};
    for (size_t i = 0; i < clone->fetched.count; i++)
        if (text_equal(clone->fetched.items[i].source, remote->repo.name))
            oids_add(&chooser.fetched, &clone->fetched.items[i].oid);
    choose_branches(&chooser);
    choose_fetched(&chooser);
    choose_tags(&chooser);
    choose_claimed(&chooser, claims);
    list_left_out(&chooser);
    build_view(&chooser);
    view_refs_free(&chooser.refs);
    oids_free(&chooser.commits);
    oids_free(&chooser.history);
    oids_free(&chooser.fetched);
}

void choice_free(struct choice *choice)
{
    view_free(&choice->view);
    oids_free(&choice->tips);
    strings_free(&choice->left_out);
}
