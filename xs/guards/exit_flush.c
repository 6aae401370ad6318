/* Writing corked output before the process forks, becomes another program, or ends. */

/* No Perl code runs here: the core keeps any changes for its next call. */
static void flush_corked_output(pTHX)
{
    dMY_CXT;
    dSAVE_ERRNO;
    if (MY_CXT.runtime && MY_CXT.interpreter == THIS_INTERPRETER)
        le_flush_corked_output(MY_CXT.runtime->core);
    RESTORE_ERRNO;
}

static IV flush_layer(pTHX_ PerlIO *file)
{
    PERL_UNUSED_ARG(file);
    flush_corked_output(aTHX);
    return 0;
}

/* Perl flushes every handle before exec, fork, system, backticks, a piped open and exit. This is the only
 * layer of a handle that no program sees. Global destruction pops it while the runtime still exists. */
static PERLIO_FUNCS_DECL(flushing_layer) = {
    .fsize = sizeof(PerlIO_funcs),
    .name = "Linux::Event",
    .size = sizeof(PerlIOl),
    .kind = PERLIO_K_DESTRUCT,
    .Pushed = PerlIOBase_pushed,
    .Flush = flush_layer,
    .Close = PerlIOBase_noop_ok,
};

static void install_flush_hook(pTHX)
{
    PerlIO_push(aTHX_ PerlIO_allocate(aTHX), PERLIO_FUNCS_CAST(&flushing_layer), "w", NULL);
}

static XSUBADDR_t posix_exit;

XS_INTERNAL(flush_and_exit)
{
    flush_corked_output(aTHX);
    le_restore_descriptors();
    posix_exit(aTHX_ cv);
}

/* POSIX::_exit flushes nothing. Changing the sub in place also reaches the packages that imported it. */
static void follow_posix_exit(pTHX)
{
    CV *sub = get_cv("POSIX::_exit", 0);
    if (!sub || !CvISXSUB(sub) || CvXSUB(sub) == flush_and_exit)
        return;
    posix_exit = CvXSUB(sub);
    CvXSUB(sub) = flush_and_exit;
}
