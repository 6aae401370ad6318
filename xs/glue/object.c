/* Perl objects and their native halves. */

static inline int type_of(const Object *object) { return flags_of(object) & TYPE_MASK; }
static inline bool has_override(const Object *object) { return flags_of(object) & HAS_OVERRIDE; }
static inline LeOwner owner_of(const Object *object) { return PTR2UV(object); }

/* A thread's copy of an object has this hook. It has only a head, with a runtime of its own and a handle. */
static int free_copy(pTHX_ SV *referent, MAGIC *magic);

static int skip_when_localized(pTHX_ SV *localised, MAGIC *magic)
{
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(localised);
    PERL_UNUSED_ARG(magic);
    return 0;
}

typedef int FreeHook(pTHX_ SV *, MAGIC *);

static inline Object *object_behind(SV *referent, FreeHook *free_hook)
{
    for (MAGIC *magic = SvTYPE(referent) < SVt_PVMG ? NULL : first_magic(referent); magic; magic = magic->mg_moremagic) {
        if (LIKELY(magic->mg_obj == referent && magic->mg_virtual && magic->mg_virtual->svt_free == free_hook))
            return object_in(magic);
    }
    return NULL;
}

static inline Object *find_object(SV *reference, FreeHook *free_hook)
{
    return SvROK(reference) ? object_behind(SvRV(reference), free_hook) : NULL;
}

static inline Object *object_if(SV *reference, int type)
{
    Object *object = find_object(reference, free_object);
    return object && (type == TYPE_ANY || type_of(object) == type) ? object : NULL;
}

static inline Object *object_of(pTHX_ CV *cv, SV *reference, int type)
{
    Object *object = object_if(reference, type);
    if (UNLIKELY(!object))
        refuse(aTHX_ cv, "the object is not of this class, or is a copy");
    return object;
}

/* For functions that use `extras`, which a Timer lacks. */
static Object *non_timer_object_of(pTHX_ CV *cv, SV *reference)
{
    Object *object = object_of(aTHX_ cv, reference, TYPE_ANY);
    return type_of(object) == TYPE_TIMER ? object_of(aTHX_ cv, reference, TYPE_OTHER) : object;
}

/* Gives a new referent its native half. It has no handle yet, and no class. */
static inline Object *new_object(pTHX_ Runtime *runtime, SV *referent, int type)
{
    Object *object = attach_head(aTHX_ referent, &runtime->magic, type == TYPE_TIMER ? offsetof(Object, extras) : sizeof(Object));
    flags_of(object) = type;
    object->data = NULL;
    if (type != TYPE_TIMER)
        object->extras = NULL, object->watched_handle = NULL;
    runtime->holders++;
    return object;
}

static inline SV *take_value(SV **slot)
{
    SV *value = *slot;
    *slot = NULL;
    return value;
}

/* Comes last, so that no DESTROY sees an object whose construction failed. */
static inline void bless_object(pTHX_ Object *object, LeHandle handle, HV *class)
{
    set_handle(object, handle);
    bless_referent(aTHX_ referent_of(object), class);
}

static inline SV *mortal_reference(pTHX_ const Object *object)
{
    return sv_2mortal(newRV_inc(referent_of(object)));
}

static Extras *extras_of(Object *object)
{
    if (!object->extras)
        Newxz(object->extras, 1, Extras);
    return object->extras;
}

static HV *private_hash_of(pTHX_ Object *object)
{
    Extras *extras = extras_of(object);
    return extras->private_hash ? extras->private_hash : (extras->private_hash = newHV());
}

/* The old value goes last, since its destructor may look at the slot. */
static void replace_value(pTHX_ SV **slot, SV *value)
{
    SV *old = *slot;
    *slot = value;
    SvREFCNT_dec(old);
}

static void release_references(pTHX_ Runtime *runtime, Object *object)
{
    size_t first = runtime->released_count;
    Extras *extras = type_of(object) == TYPE_TIMER ? NULL : object->extras;
    release_later(aTHX_ runtime, *callbacks_of(object));
    release_later(aTHX_ runtime, object->data);
    if (type_of(object) == TYPE_WATCH)
        release_later(aTHX_ runtime, object->watched_handle);
    if (extras) {
        retire_consumers(aTHX_ runtime, extras);
        unpin(aTHX_ runtime, &extras->pins[0], false);
        unpin(aTHX_ runtime, &extras->pins[1], false);
        release_later(aTHX_ runtime, (SV *)extras->private_hash);
        release_later(aTHX_ runtime, extras->last_error);
        Safefree(extras);
    }
    release_since(aTHX_ runtime, first);
}

static int free_object(pTHX_ SV *referent, MAGIC *magic)
{
    /* A module that clones values may have copied the magic to another scalar. */
    if (UNLIKELY(referent != magic->mg_obj))
        return 0;
    Object *object = object_in(magic);
    Runtime *runtime = runtime_of(object);
    int saved_errno = errno;
    if (le_free(runtime->core, handle_of(object)) & LE_CHANGED)
        apply_changes(aTHX_ runtime);
    if (object->data || *callbacks_of(object) || (type_of(object) != TYPE_TIMER && (object->extras || object->watched_handle)))
        release_references(aTHX_ runtime, object);
    free_head(magic);
    drop_runtime(runtime);
    errno = saved_errno;
    return 0;
}

static int free_copy(pTHX_ SV *referent, MAGIC *magic)
{
    PERL_UNUSED_CONTEXT;
    if (referent == magic->mg_obj) {
        drop_runtime(runtime_of(object_in(magic)));
        free_head(magic);
    }
    return 0;
}

/* Perl has copied the magic, which still refers to the original. Only an Event's copy gets a handle. */
static int copy_for_thread(pTHX_ MAGIC *magic, CLONE_PARAMS *parameters)
{
    Object *original = object_in(magic);
    Runtime *runtime = new_runtime();
    LeHandle handle = le_event_copy(runtime->core, runtime_of(original)->core, handle_of(original), is_copy_for_join(parameters));
    PERL_UNUSED_CONTEXT;
    runtime->magic.svt_free = free_copy;
    magic->mg_virtual = &runtime->magic;
    renew_copied_head(magic);
    set_handle(object_in(magic), handle);
    return 0;
}
