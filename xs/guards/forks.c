/* Giving a forked child the signal mask that the program would have had without us.
 *
 * The core's fork handler unblocks our signals, but Perl's `fork` and `system` then put back the mask that
 * they saved. Each next touches a scalar, its result or its last argument, so magic there unblocks them again. */

static int unblock_once(pTHX_ SV *scalar, MAGIC *magic)
{
    le_unblock_inherited_signals();
    sv_unmagicext(scalar, PERL_MAGIC_ext, magic->mg_virtual);
    return 0;
}

static const MGVTBL unblock_when_set = { .svt_set = unblock_once };
static const MGVTBL unblock_when_read = { .svt_get = unblock_once };

static void in_forked_child(void)
{
    dTHX;
#ifdef MULTIPLICITY
    if (!aTHX)
        return;
#endif
    if (!PL_op || !le_has_inherited_signals())
        return;
    if (PL_op->op_type == OP_FORK)
        sv_magicext(PAD_SV(PL_op->op_targ), NULL, PERL_MAGIC_ext, &unblock_when_set, NULL, 0);
    else if (PL_op->op_type == OP_SYSTEM && PL_stack_sp > PL_stack_base)
        sv_magicext(*PL_stack_sp, NULL, PERL_MAGIC_ext, &unblock_when_read, NULL, 0);
}

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, in_forked_child);
}

/* After the first runtime, so that the core's handler runs before ours. */
static void follow_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
}
