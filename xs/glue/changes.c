/* Making the changes to references that the core asks for.
 *
 * A destructor may call the core, which then overwrites its list. So every change is made first, with no
 * Perl code running, and only then are the values released. */

static void __attribute__((noinline)) grow_released(Runtime *runtime)
{
    runtime->released_capacity = 2 * runtime->released_capacity + 16;
    Renew(runtime->released, runtime->released_capacity, SV *);
}

/* Takes over one count. A bare IO stands for a handle that is to be closed. */
static inline void release_later(pTHX_ Runtime *runtime, SV *value)
{
    PERL_UNUSED_CONTEXT;
    if (!value)
        return;
    if (SvREFCNT(value) > 1 && SvTYPE(value) != SVt_PVIO) {
        SvREFCNT_dec_NN(value);
        return;
    }
    if (UNLIKELY(runtime->released_count == runtime->released_capacity))
        grow_released(runtime);
    runtime->released[runtime->released_count++] = value;
}

/* A long chain of objects would overflow the C stack. What lies deeper is left for the enclosing release. */
#define MAX_RELEASE_DEPTH 200

static inline void release_since(pTHX_ Runtime *runtime, size_t first)
{
    if (runtime->released_count == first || UNLIKELY(runtime->release_depth == MAX_RELEASE_DEPTH))
        return;
    runtime->holders++;
    runtime->release_depth++;
    for (size_t index = first; index < runtime->released_count; index++) {
        SV *value = runtime->released[index];
        if (UNLIKELY(SvTYPE(value) == SVt_PVIO) && !is_final_sweep(aTHX))
            close_io(aTHX_ (IO *)value);
        else
            SvREFCNT_dec_NN(value);
    }
    runtime->released_count = first;
    runtime->release_depth--;
    drop_runtime(runtime);
}

static inline void apply_change(pTHX_ Runtime *runtime, const LeChange *change)
{
    Object *object = INT2PTR(Object *, change->owner);
    uint32_t flags = change->flags;
    if (flags & LE_RETAIN)
        SvREFCNT_inc_simple_void_NN(referent_of(object));
    if (flags & LE_DROP_CALLBACKS) {
        if (type_of(object) == TYPE_STREAM && object->extras)
            retire_consumers(aTHX_ runtime, object->extras);
        release_later(aTHX_ runtime, take_value(callbacks_of(object)));
    }
    if (flags & LE_DROP_DATA) {
        release_later(aTHX_ runtime, take_value(&object->data));
        if (type_of(object) == TYPE_WATCH)
            release_later(aTHX_ runtime, take_value(&object->watched_handle));
    }
    if (flags & LE_RELEASE)
        release_later(aTHX_ runtime, referent_of(object));
    if (UNLIKELY(flags & (LE_RETURN_HANDLE | LE_CLOSE_HANDLE))) {
        for (Pin *pin; (pin = find_pin(object, change->fd));)
            unpin(aTHX_ runtime, pin, flags & LE_CLOSE_HANDLE);
    }
}

static void apply_changes(pTHX_ Runtime *runtime)
{
    size_t first = runtime->released_count;
    const LeChange *change = runtime->output->changes, *end = change + runtime->output->change_count;
    for (; change < end; change++)
        apply_change(aTHX_ runtime, change);
    release_since(aTHX_ runtime, first);
}
