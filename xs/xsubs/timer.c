/* Timer's options, read straight from the Perl stack. */

/* The slots of what Timer's _examine says about a class, and then the class's name. */
enum { TIMER_CLASS, TIMER_METHOD, TIMER_OVERRIDES_ATTACH, TIMER_CLASS_NAME };

/* The aliases of `cancel` are numbered by the type that they take. This one is `abandon`. */
enum { ABANDONED_TIMER = TYPE_TIMER | (TYPE_MASK + 1) };

/* The stack holds no count of the constructor's arguments, and this runs the class's own code. */
static AV *examine_timer_class(pTHX_ Runtime *runtime, SV *name, SSize_t ax, SSize_t items)
{
    for (SSize_t index = 0; index < items; index++)
        sv_2mortal(SvREFCNT_inc_simple_NN(ST(index)));
    SV *examined = call_perl(aTHX_ LIBRARY_SUB("Kernel::Timer::_examine"), 0, name, NULL);
    AV *class = (AV *)SvREFCNT_inc(SvRV(examined));
    STRLEN length;
    const char *text = SvPV_const(name, length);
    av_store(class, TIMER_CLASS_NAME, newSVpvn_share(text, SvUTF8(name) ? -(I32)length : (I32)length, 0));
    runtime->last_timer_class = NULL;
    (void)hv_store_ent(runtime->timer_classes, name, (SV *)class, 0);
    return class;
}

/* Class names in source are shared strings, so the usual case compares two addresses. */
static inline SV **timer_class(pTHX_ Runtime *runtime, SSize_t ax, SSize_t items, bool needs_method)
{
    SV *name = ST(0);
    AV *class = runtime->last_timer_class;
    if (UNLIKELY(!class || SvPVX_const(AvARRAY(class)[TIMER_CLASS_NAME]) != SvPVX_const(name))) {
        HE *known = hv_fetch_ent(runtime->timer_classes, name, 0, 0);
        class = known ? (AV *)HeVAL(known) : NULL;
    }
    if (UNLIKELY(!class || (needs_method && !SvROK(AvARRAY(class)[TIMER_METHOD]))
                 || !HvENAME((HV *)SvRV(AvARRAY(class)[TIMER_CLASS]))))
        class = examine_timer_class(aTHX_ runtime, name, ax, items);
    return AvARRAY(runtime->last_timer_class = class);
}

/* Inlined with a constant type, newSV_type takes a third of the instructions. */
static inline __attribute__((flatten)) SV *new_timer_referent(pTHX) { return newSV_type(SVt_PVMG); }

static inline bool read_schedule_key(pTHX_ LeSchedule *schedule, SV *key, SV *value)
{
    if (IS_KEY(key, "after"))
        schedule->has_after = true, schedule->after = number_of(aTHX_ value);
    else if (IS_KEY(key, "every"))
        schedule->has_every = true, schedule->every = number_of(aTHX_ value);
    else if (IS_KEY(key, "at"))
        schedule->has_at = true, schedule->at = number_of(aTHX_ value);
    else if (IS_KEY(key, "at_epoch"))
        schedule->has_at_epoch = true, schedule->at = number_of(aTHX_ value);
    else
        return false;
    return true;
}

/* Adds to a mortal list, which it makes if need be. */
static AV *note_unknown(pTHX_ AV *unknown, SV *key)
{
    unknown = unknown ? unknown : (AV *)sv_2mortal((SV *)newAV());
    av_push(unknown, newSVsv(key));
    return unknown;
}

static void __attribute__((noreturn, cold)) refuse_unknown(pTHX_ CV *cv, AV *unknown)
{
    SV *keys = sv_2mortal(newRV_inc((SV *)unknown));
    refuse_sv(aTHX_ cv, call_perl(aTHX_ LIBRARY_SUB("_Core::Refusal::unknown_options"), 0, keys, NULL), false);
}


/* The final sweep may have freed the Timer already. */
static int free_timer_guard(pTHX_ SV *guard, MAGIC *magic)
{
    Object *timer = is_final_sweep(aTHX) ? NULL : object_behind(magic->mg_obj, free_object);
    int saved_errno = errno;
    PERL_UNUSED_ARG(guard);
    if (timer && le_timer_abandon(runtime_of(timer)->core, handle_of(timer)) & LE_CHANGED)
        apply_changes(aTHX_ runtime_of(timer));
    errno = saved_errno;
    return 0;
}

/* A mortal object that takes over the count of a new Timer, and ends the Timer when it is freed. */
static inline SV *new_timer_guard(pTHX_ Object *timer)
{
    static const MGVTBL guard_magic = { .svt_free = free_timer_guard };
    SV *guard = new_timer_referent(aTHX);
    sv_magicext(guard, referent_of(timer), PERL_MAGIC_ext, &guard_magic, NULL, 0);
    SvREFCNT_dec_NN(referent_of(timer));
    bless_referent(aTHX_ guard, library_class(aTHX_ runtime_of(timer), CLASS_OPAQUE));
    return sv_2mortal(newRV_noinc(guard));
}
