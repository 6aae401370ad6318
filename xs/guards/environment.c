/* Changing %ENV while a lookup thread may be inside getenv(3).
 *
 * During a lookup, our magic on %ENV hands each change to the core. The first change after the last lookup
 * repeats them all through Perl, whose own magic then carries on. */

/* Whether Perl's own magic may make the next change. If so, first repeats the staged changes through Perl. */
static bool is_safe_for_perl(pTHX)
{
#ifdef USE_ITHREADS
    /* Only the process's first interpreter changes the real environment. */
    if (PL_curinterp != aTHX)
        return true;
#endif
    if (le_is_environment_in_use())
        return false;
    for (const char *name, *value; le_take_environment_change(&name, &value);) {
        if (name)
            my_setenv(name, value);
        else
            PL_vtbl_env.svt_clear(aTHX_ &PL_sv_undef, &(MAGIC){ 0 }); /* it only asserts that there are two */
    }
    return true;
}

/* As Perl's magic does, this leaves a string of bytes in the scalar. */
static const char *environment_bytes(pTHX_ SV *text)
{
    if (!SvOK(text))
        return "";
    (void)SvPV_force_nomg_nolen(text);
    if (!sv_utf8_downgrade_nomg(text, TRUE)) {
        Perl_ck_warner_d(aTHX_ packWARN(WARN_UTF8), "Wide character in setenv");
        SvUTF8_off(text);
    }
    return SvPVX(text);
}

static const char *variable_name(pTHX_ MAGIC *magic)
{
    return magic->mg_len == HEf_SVKEY ? environment_bytes(aTHX_ sv_mortalcopy((SV *)magic->mg_ptr)) : magic->mg_ptr;
}

/* Under -T, Perl's magic also judges the directories of PATH. */
static int set_variable(pTHX_ SV *value, MAGIC *magic)
{
    if (TAINTING_get && strEQ(MgPV_nolen_const(magic), "PATH"))
        le_wait_for_environment();
    if (is_safe_for_perl(aTHX))
        return PL_vtbl_envelem.svt_set(aTHX_ value, magic);
    const char *name = variable_name(aTHX_ magic);
    le_stage_environment_change(name, environment_bytes(aTHX_ value));
    return 0;
}

static int delete_variable(pTHX_ SV *value, MAGIC *magic)
{
    if (is_safe_for_perl(aTHX))
        return PL_vtbl_envelem.svt_clear(aTHX_ value, magic);
    le_stage_environment_change(variable_name(aTHX_ magic), NULL);
    return 0;
}

static int clear_variables(pTHX_ SV *hash, MAGIC *magic)
{
    if (is_safe_for_perl(aTHX))
        return PL_vtbl_env.svt_clear(aTHX_ hash, magic);
    le_stage_environment_change(NULL, NULL);
    return 0;
}

/* At both ends of a `local %ENV`. */
static int set_all_variables(pTHX_ SV *hash, MAGIC *magic)
{
    if (!PL_localizing || is_safe_for_perl(aTHX))
        return PL_vtbl_env.svt_set(aTHX_ hash, magic);
    le_stage_environment_change(NULL, NULL);
    hv_iterinit((HV *)hash);
    for (HE *entry; (entry = hv_iternext((HV *)hash));) {
        I32 length;
        le_stage_environment_change(hv_iterkey(entry, &length), SvOK(HeVAL(entry)) ? SvPV_nolen_const(HeVAL(entry)) : "");
    }
    return 0;
}

static const MGVTBL variable_magic = { .svt_set = set_variable, .svt_clear = delete_variable };

static int add_variable(pTHX_ SV *hash, MAGIC *magic, SV *value, const char *key, I32 key_length)
{
    PERL_UNUSED_ARG(hash);
    sv_magic(value, magic->mg_obj, PERL_MAGIC_envelem, key, key_length);
    mg_find(value, PERL_MAGIC_envelem)->mg_virtual = (MGVTBL *)&variable_magic;
    return 1;
}

static int localize_variables(pTHX_ SV *hash, MAGIC *magic)
{
    sv_magicext(hash, NULL, PERL_MAGIC_env, magic->mg_virtual, NULL, 0)->mg_flags |= MGf_COPY | MGf_LOCAL;
    return 0;
}

static const MGVTBL environment_magic = {
    .svt_set = set_all_variables,
    .svt_clear = clear_variables,
    .svt_copy = add_variable,
    .svt_local = localize_variables,
};

/* As it ends, Perl frees the environment unless that is the one that it started with. */
static void keep_environment_at_exit(pTHX_ void *unused)
{
    PERL_UNUSED_ARG(unused);
    if (!is_safe_for_perl(aTHX))
        PL_origenviron = environ;
}

static void replace_environment_magic(pTHX_ SV *value)
{
    PERL_UNUSED_CONTEXT;
    for (MAGIC *magic = SvTYPE(value) >= SVt_PVMG && SvMAGICAL(value) ? SvMAGIC(value) : NULL; magic; magic = magic->mg_moremagic) {
        if (magic->mg_virtual == &PL_vtbl_envelem) {
            magic->mg_virtual = (MGVTBL *)&variable_magic;
        } else if (magic->mg_virtual == &PL_vtbl_env) {
            magic->mg_virtual = (MGVTBL *)&environment_magic;
            magic->mg_flags |= MGf_COPY | MGf_LOCAL;
        }
    }
}

/* Looks at every scalar, since a `local` may be hiding %ENV or one of its elements just now. */
static void install_environment_hooks(pTHX)
{
    visit_every_scalar(aTHX_ replace_environment_magic);
    call_atexit(keep_environment_at_exit, NULL);
}
