/* The few things that both builds must know of Perl, and that its documented API does not offer. */

#define has_get_magic(scalar) SvGMAGICAL(scalar)
#define is_blessed(referent)  SvOBJECT(referent)
#define pending_signals()     (&PL_sig_pending)

/* True under -T and -t. */
static inline bool is_tainting(pTHX) { return TAINTING_get; }

/* Perl ends by freeing every scalar that is left, in any order. */
static inline bool is_final_sweep(pTHX) { return PL_in_clean_all; }

/* On a stack of its own, a callback's `last` or `goto` finds nothing to jump to, and its `eval` returns to
 * our frame. Returns what leave_own_stack needs. An exception needs no such call. */
static inline bool enter_own_stack(pTHX)
{
    dSP;
    bool was_catching = CATCH_GET;
    PUSHSTACKi(PERLSI_MAGIC);
    CATCH_SET(TRUE);
    return was_catching;
}

static inline void leave_own_stack(pTHX_ bool was_catching)
{
    CATCH_SET(was_catching);
    POPSTACK;
}

/* The checks that `system` makes under -T and -t: of the environment, and of these arguments. */
static void check_taint(pTHX_ SV **arguments, SSize_t count)
{
    if (!TAINTING_get)
        return;
    TAINT_ENV();
    TAINT_NOT;
    for (SSize_t index = 0; index < count; index++)
        TAINT_IF(SvTAINTED(arguments[index]));
    TAINT_PROPER("spawn");
}

static void visit_every_scalar(pTHX_ void (*visit)(pTHX_ SV *))
{
    for (SV *arena = PL_sv_arenaroot; arena; arena = (SV *)SvANY(arena)) {
        for (SV *scalar = arena + 1; scalar < arena + SvREFCNT(arena); scalar++) {
            if (!SvIS_FREED(scalar))
                visit(aTHX_ scalar);
        }
    }
}

/* A new thread gets a copy of a weak reference to an object with CLONE_SKIP, but not of the object's list of
 * them, and Perl then panics when the thread ends. The target of any sound weak reference has magic. */
static void clear_if_dangling(pTHX_ SV *scalar)
{
    if (!SvWEAKREF(scalar) || SvTYPE(SvRV(scalar)) >= SVt_PVMG || SvIMMORTAL(SvRV(scalar)))
        return;
    SvWEAKREF_off(scalar);
    SvROK_off(scalar);
    SvRV_set(scalar, NULL);
}

#define is_copy_for_join(parameters) ((parameters)->flags & CLONEf_JOIN_IN)
