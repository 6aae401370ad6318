/* Perl objects and their native halves. */

/* Perl would free or copy mg_ptr if mg_len were positive, and no handle uses the top bit. */
#define NEGATIVE ((uint64_t)1 << 63)

static inline Runtime *runtime_of(const Object *object) { return (Runtime *)object->magic.mg_virtual; }
static inline LeHandle handle_of(const Object *object) { return (uint64_t)object->magic.mg_len & ~NEGATIVE; }
static inline void set_handle(Object *object, LeHandle handle) { object->magic.mg_len = handle | NEGATIVE; }
static inline SV *referent_of(const Object *object) { return object->magic.mg_obj; }
static inline int type_of(const Object *object) { return object->magic.mg_private & TYPE_MASK; }
static inline bool has_override(const Object *object) { return object->magic.mg_private & HAS_OVERRIDE; }
static inline LeOwner owner_of(const Object *object) { return PTR2UV(object); }

/* One sub or a table of them; for a Loop, its exception handler. */
static inline SV **callbacks_of(Object *object) { return (SV **)&object->magic.mg_ptr; }

/* A thread's copy of an Event has this hook. It is no whole Object: it has only a runtime of its own, and a handle. */
static int free_copy(pTHX_ SV *referent, MAGIC *magic);

static int stay_behind(pTHX_ SV *localised, MAGIC *magic)
{
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(localised);
    PERL_UNUSED_ARG(magic);
    return 0;
}

static inline Object *find_object(SV *reference, int (*free_hook)(pTHX_ SV *, MAGIC *))
{
    if (!SvROK(reference) || SvTYPE(SvRV(reference)) < SVt_PVMG)
        return NULL;
    for (MAGIC *magic = SvMAGIC(SvRV(reference)); magic; magic = magic->mg_moremagic) {
        if (LIKELY(magic->mg_obj == SvRV(reference) && magic->mg_virtual && magic->mg_virtual->svt_free == free_hook))
            return (Object *)magic;
    }
    return NULL;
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

/* For functions that reach past the end of a Timer. */
static Object *whole_object_of(pTHX_ CV *cv, SV *reference)
{
    Object *object = object_of(aTHX_ cv, reference, TYPE_ANY);
    return type_of(object) == TYPE_TIMER ? object_of(aTHX_ cv, reference, TYPE_OTHER) : object;
}

/* Gives a new referent its native half. It has no handle yet, and no class. */
static inline Object *new_object(Runtime *runtime, SV *referent, int type)
{
    MAGIC *magic = safemalloc(type == TYPE_TIMER ? offsetof(Object, extras) : sizeof(Object));
    *magic = (MAGIC){ .mg_virtual = &runtime->magic,
                      .mg_private = type,
                      .mg_type = PERL_MAGIC_ext,
                      .mg_flags = MGf_DUP | MGf_LOCAL,
                      .mg_len = NEGATIVE,
                      .mg_obj = referent };
    ((Object *)magic)->data = NULL;
    if (type != TYPE_TIMER)
        ((Object *)magic)->extras = NULL;
    SvMAGIC_set(referent, magic);
    runtime->holders++;
    return (Object *)magic;
}

static inline SV *take_value(SV **slot)
{
    SV *value = *slot;
    *slot = NULL;
    return value;
}

/* The caller gets their count. */
static inline SV *take_callbacks(Object *object)
{
    object->magic.mg_private &= ~LATEST_SLOT_MASK;
    return take_value(callbacks_of(object));
}

/* Comes last, so that no DESTROY sees an object whose construction failed. */
static inline void bless_object(pTHX_ Object *object, LeHandle handle, HV *class)
{
    PERL_UNUSED_CONTEXT;
    set_handle(object, handle);
    SvSTASH_set(referent_of(object), (HV *)SvREFCNT_inc_simple_NN(class));
    SvOBJECT_on(referent_of(object));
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

static HV *memo_of(pTHX_ Object *object)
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

static void free_belongings(pTHX_ Runtime *runtime, Object *object)
{
    size_t first = runtime->released_count;
    Extras *extras = type_of(object) == TYPE_TIMER ? NULL : object->extras;
    release_later(aTHX_ runtime, *callbacks_of(object));
    release_later(aTHX_ runtime, object->data);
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
    Object *object = (Object *)magic;
    Runtime *runtime = runtime_of(object);
    if (UNLIKELY(referent != referent_of(object)))
        return 0;
    dSAVE_ERRNO;
    if (le_free(runtime->core, handle_of(object)) & LE_CHANGED)
        apply_changes(aTHX_ runtime);
    if (object->data || *callbacks_of(object) || (type_of(object) != TYPE_TIMER && object->extras))
        free_belongings(aTHX_ runtime, object);
    drop_runtime(runtime);
    RESTORE_ERRNO;
    return 0;
}

static int free_copy(pTHX_ SV *referent, MAGIC *magic)
{
    PERL_UNUSED_CONTEXT;
    if (referent == magic->mg_obj)
        drop_runtime(runtime_of((Object *)magic));
    return 0;
}

/* Perl has copied the magic alone, which still names the original. Only an Event's copy is of any use. */
static int copy_for_thread(pTHX_ MAGIC *magic, CLONE_PARAMS *parameters)
{
    Object *copy = (Object *)magic;
    Runtime *runtime = new_runtime();
    bool is_for_join = parameters->flags & CLONEf_JOIN_IN;
    PERL_UNUSED_CONTEXT;
    set_handle(copy, le_event_copy(runtime->core, runtime_of(copy)->core, handle_of(copy), is_for_join));
    runtime->magic.svt_free = free_copy;
    magic->mg_virtual = &runtime->magic;
    magic->mg_ptr = NULL;
    return 0;
}
