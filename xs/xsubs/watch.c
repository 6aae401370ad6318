/* The references that a watch keeps. The core checks its options. */

/* The options whose values XS needs. The callbacks come first, in the order of their slots. */
enum { WATCH_READ, WATCH_WRITE, WATCH_ERROR, WATCH_DATA, WATCH_FH, WATCH_KEY_COUNT };

static inline int watch_key(SV *key)
{
    return IS_KEY(key, "fh") ? WATCH_FH : IS_KEY(key, "read") ? WATCH_READ : IS_KEY(key, "write") ? WATCH_WRITE
         : IS_KEY(key, "error") ? WATCH_ERROR : IS_KEY(key, "data") ? WATCH_DATA : WATCH_KEY_COUNT;
}

/* The descriptor of ST(index). Anything but a plain open handle goes to a library sub, which may refuse it. */
#define DESCRIPTOR_ARGUMENT(index, fallback) descriptor_argument(aTHX_ ax, items, index, "Linux::Event::" fallback)

static inline int descriptor_argument(pTHX_ SSize_t ax, SSize_t items, SSize_t index, const char *fallback)
{
    IO *io = SvAMAGIC(ST(index)) ? NULL : io_of(aTHX_ ST(index));
    int fd = io && !SvMAGICAL(io) ? fd_of(aTHX_ io) : -1;
    if (LIKELY(fd >= 0))
        return fd;
    copy_arguments(aTHX_ ax, items);
    return SvIVx(call_perl(aTHX_ sv_2mortal(newSVpv(fallback, 0)), 0, ST(index), NULL));
}

/* `places` has each option's index on the stack, or 0. Says whether each callback that is given is a sub. */
static inline bool find_watch_subs(pTHX_ SSize_t ax, const SSize_t *places, SV **subs)
{
    bool are_subs = true;
    for (int key = 0; key < WATCH_DATA; key++) {
        subs[key] = places[key] ? code_of(ST(places[key])) : NULL;
        are_subs &= subs[key] || !places[key];
    }
    return are_subs;
}

/* A lone callback needs no table. */
static inline SV *new_watch_callbacks(pTHX_ SV **subs)
{
    if (!subs[WATCH_ERROR] && !(subs[WATCH_READ] && subs[WATCH_WRITE]))
        return SvREFCNT_inc(subs[WATCH_READ] ? subs[WATCH_READ] : subs[WATCH_WRITE]);
    AV *table = newAV();
    for (int key = WATCH_ERROR; key >= 0; key--) {
        if (subs[key])
            av_store(table, FIRST_CALLBACK_SLOT + key, newRV_inc(subs[key]));
    }
    return (SV *)table;
}

/* The way for any options. `arguments` follow the Loop, whose handle is replaced with the watch's. */
static LeStatus __attribute__((noinline)) send_watch(pTHX_ Object *watch, LeHandle *handle, bool has_fd, SV **arguments, size_t count)
{
    LeCall call = has_fd ? CALL_NAME("loop.watch_fd") : CALL_NAME("loop.watch");
    Nodes nodes;
    make_nodes(aTHX_ &nodes, arguments, count, has_fd);
    return le_call(runtime_of(watch)->core, call, owner_of(watch), handle, nodes.start, nodes.count);
}
