/* Keeping the program's filehandles safe while the core uses their descriptors: a closed handle's number is
 * not reused, and no byte is left in PerlIO's buffers. */

/* NULL for anything that is not a handle. */
static IO *any_io_of(pTHX_ SV *handle)
{
    IO *io = NULL;
    if (SvAMAGIC(handle))
        handle = amagic_deref_call(handle, to_gv_amg);
    if (SvROK(handle))
        handle = SvRV(handle);
    if (isGV_with_GP(handle))
        io = GvIO((GV *)handle);
    else if (SvTYPE(handle) == SVt_PVIO)
        io = (IO *)handle;
    return io;
}

/* NULL for anything that is not an open handle. */
static IO *io_of(pTHX_ SV *handle)
{
    IO *io = any_io_of(aTHX_ handle);
    return io && IoIFP(io) ? io : NULL;
}

/* Layers that only buffer or translate text are Perl's own. Any other may encrypt or compress. */
static bool has_foreign_layer(PerlIO *file)
{
    static const char *const known[] = { "perlio", "unix", "stdio", "pending", "crlf", "encoding", "mmap", "scalar" };
    for (PerlIO *layer = file; PerlIOValid(layer); layer = PerlIONext(layer)) {
        size_t index = 0;
        while (index < C_ARRAY_LENGTH(known) && strNE(PerlIOBase(layer)->tab->name, known[index]))
            index++;
        if (index == C_ARRAY_LENGTH(known))
            return true;
    }
    return false;
}

/* Whether Perl passes the handle's bytes through code that we would bypass. */
static bool is_indirect(pTHX_ IO *io)
{
    PERL_UNUSED_CONTEXT;
    return io && (SvTIED_mg((SV *)io, PERL_MAGIC_tiedscalar) || has_foreign_layer(IoIFP(io)) || has_foreign_layer(IoOFP(io)));
}

/* Negative if there is none. */
static inline int fd_of(pTHX_ IO *io)
{
    return io && IoIFP(io) ? PerlIO_fileno(IoIFP(io)) : -1;
}

/* PerlIO closes a descriptor only with its last count, so the number cannot pass to another file. */
static void pin(pTHX_ CV *cv, Object *object, SV *handle, bool is_written)
{
    IO *io = io_of(aTHX_ handle);
    Pin *pins = extras_of(object)->pins;
    Pin *vacant = pins[0].io ? &pins[1] : &pins[0];
    if (vacant->io || fd_of(aTHX_ io) < 0)
        refuse(aTHX_ cv, "the handle cannot be used");
    *vacant = (Pin){ newSVsv(handle), (IO *)SvREFCNT_inc(io), fd_of(aTHX_ io), is_written };
    PerlIOUnix_refcnt_inc(vacant->fd);
}

static Pin *find_pin(const Object *object, int fd)
{
    for (int index = 0; object->extras && index < 2; index++) {
        Pin *pin = &object->extras->pins[index];
        if (pin->io && pin->fd == fd)
            return pin;
    }
    return NULL;
}

/* Whether the program has closed the handle that the object writes to. */
static inline bool has_lost_handle(pTHX_ const Object *object)
{
    if (!object->extras)
        return false;
    for (int index = 0; index < 2; index++) {
        const Pin *pin = &object->extras->pins[index];
        if (pin->is_written && fd_of(aTHX_ pin->io) != pin->fd)
            return true;
    }
    return false;
}

/* Closing the handle of a piped open waits for its command, unless Perl has forgotten the process. */
static void reap_command_in_background(pTHX_ const Pin *pin)
{
    SV **pid = IoTYPE(pin->io) == IoTYPE_PIPE && PL_fdpid ? av_fetch(PL_fdpid, pin->fd, FALSE) : NULL;
    if (!pid || SvTYPE(*pid) != SVt_IV)
        return;
    le_reap_in_background(SvIVX(*pid));
    SvIV_set(*pid, 0);
}

/* In global destruction the handle may be gone already, and Perl closes what is left. */
static void unpin(pTHX_ Runtime *runtime, Pin *pin, bool should_close)
{
    if (!pin->io)
        return;
    should_close = should_close && !PL_dirty && fd_of(aTHX_ pin->io) == pin->fd;
    if (should_close)
        reap_command_in_background(aTHX_ pin);
    if (PerlIOUnix_refcnt_dec(pin->fd) == 0)
        PerlLIO_close(pin->fd);
    if (!PL_in_clean_all) {
        release_later(aTHX_ runtime, should_close ? (SV *)pin->io : newRV_noinc((SV *)pin->io));
        release_later(aTHX_ runtime, pin->handle);
    }
    *pin = (Pin){ 0 };
}

/* Takes over one count. Closing a handle that leads to a command sets $?. */
static void close_io(pTHX_ IO *io)
{
    I32 status = PL_statusvalue, native_status = PL_statusvalue_posix;
    GV *glob = (GV *)newSV(0);
    dSAVE_ERRNO;
    gv_init_pv(glob, PL_defstash, "__ANONIO__", 0);
    GvIOp(glob) = io;
    do_close(glob, TRUE);
    SvREFCNT_dec(glob);
    PL_statusvalue = status;
    PL_statusvalue_posix = native_status;
    RESTORE_ERRNO;
}

/* The flag comes first, since asking an unused layer for its count gives it a buffer. */
static SSize_t count_read_ahead(pTHX_ IO *io)
{
    SSize_t count = 0;
    for (PerlIO *layer = io ? IoIFP(io) : NULL; PerlIOValid(layer); layer = PerlIONext(layer)) {
        if (PerlIOBase(layer)->flags & PERLIO_F_RDBUF && PerlIO_has_cntptr(layer))
            count += PerlIO_get_cnt(layer);
    }
    return count;
}

static SV *take_read_ahead(pTHX_ IO *io)
{
    SSize_t count = count_read_ahead(aTHX_ io);
    SV *bytes = newSVpvs("");
    if (count > 0) {
        count = PerlIO_read(IoIFP(io), SvGROW(bytes, (STRLEN)count + 1), count);
        SvCUR_set(bytes, count > 0 ? count : 0);
        *SvEND(bytes) = '\0';
    }
    return bytes;
}

/* The buffer of plain bytes that is nearest the top. A handle without one gets one. */
static PerlIOBuf *byte_buffer_of(pTHX_ PerlIO *file)
{
    PerlIO_funcs *buffering = PerlIO_find_layer(aTHX_ STR_WITH_LEN("perlio"), 0);
    for (PerlIO *layer = file; PerlIOValid(layer); layer = PerlIONext(layer)) {
        if (PerlIOBase(layer)->tab == buffering)
            return PerlIOSelf(layer, PerlIOBuf);
    }
    return PerlIO_push(aTHX_ file, buffering, NULL, NULL) ? PerlIOSelf(file, PerlIOBuf) : NULL;
}

/* PerlIO_unread would stack :pending layers, which lose their bytes at the flush before a fork. */
static bool unread(pTHX_ IO *io, LeBytes bytes)
{
    PerlIOBuf *buffer = io && bytes.start ? byte_buffer_of(aTHX_ IoIFP(io)) : NULL;
    if (!buffer || (buffer->base.flags & PERLIO_F_WRBUF && PerlIO_flush(IoIFP(io)) != 0))
        return false;
    size_t held = buffer->base.flags & PERLIO_F_RDBUF ? buffer->end - buffer->ptr : 0;
    STDCHAR *joined;
    buffer->bufsiz = bytes.length + held > PERLIOBUF_DEFAULT_BUFSIZ ? bytes.length + held : PERLIOBUF_DEFAULT_BUFSIZ;
    Newx(joined, buffer->bufsiz, STDCHAR);
    Copy(bytes.start, joined, bytes.length, STDCHAR);
    if (held)
        Copy(buffer->ptr, joined + bytes.length, held, STDCHAR);
    if (buffer->buf != (STDCHAR *)&buffer->oneword)
        Safefree(buffer->buf);
    buffer->buf = buffer->ptr = joined;
    buffer->end = joined + bytes.length + held;
    buffer->base.flags = (buffer->base.flags | PERLIO_F_RDBUF) & ~PERLIO_F_EOF;
    return true;
}

static bool holds_output(IO *io)
{
    for (PerlIO *layer = io ? IoOFP(io) : NULL; PerlIOValid(layer); layer = PerlIONext(layer)) {
        if (PerlIOBase(layer)->flags & PERLIO_F_WRBUF)
            return true;
    }
    return false;
}

/* A flush with nothing to write would throw input away. */
static bool flush_output(pTHX_ IO *io)
{
    return !holds_output(io) || PerlIO_flush(IoOFP(io)) == 0;
}

static inline bool is_unbuffered_now(pTHX_ IO *io)
{
    return !holds_output(io) && count_read_ahead(aTHX_ io) == 0;
}
