/* Reaching a Timer takes five loads that each wait for the last, and among many Timers each misses the cache.
 *
 * An empty scalar has no use for its string pointer. A Timer's says where its magic and its slot in the core
 * are, so that they are fetched at the same time as its body. A wrong hint only wastes a prefetch. */

enum { HINT_INDEX_BITS = 21, HINT_ALIGNMENT = 16 };

static inline void set_prefetch_hint(Object *timer, LeHandle handle)
{
    UV hint = PTR2UV(timer) / HINT_ALIGNMENT << HINT_INDEX_BITS | handle % (1 << HINT_INDEX_BITS);
    SvPV_set(referent_of(timer), INT2PTR(char *, hint));
}

static inline void prefetch_timer(pTHX_ const SV *referent)
{
    UV hint = PTR2UV(referent->sv_u.svu_pv);
    if (SvTYPE(referent) != SVt_PVMG || !hint)
        return;
    dMY_CXT;
    __builtin_prefetch(INT2PTR(void *, (hint >> HINT_INDEX_BITS) * HINT_ALIGNMENT));
    if (MY_CXT.runtime)
        __builtin_prefetch(le_timer_location(MY_CXT.runtime->core, hint % (1 << HINT_INDEX_BITS)));
}
