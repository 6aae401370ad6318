MODULE = Linux::Event    PACKAGE = Linux::Event::Loop

void
watch(...)
  ALIAS:
    watch_fd = 1
  CODE:
    SSize_t first_key = 1 + ix, places[WATCH_KEY_COUNT + 1] = { 0 };
    SV *subs[WATCH_DATA];
    LeStatus status;
    BEGIN_HOT_METHOD(1, items);
    if (UNLIKELY(items > first_key && (items - first_key) % 2))
        refuse(aTHX_ cv, ix ? "odd option list: options must be key/value pairs" : "exactly one of fh or fd is required");
    for (SSize_t index = first_key; index < items; index += 2)
        places[watch_key(ST(index))] = index + 1;
    SSize_t fh = places[WATCH_FH], data = places[WATCH_DATA];
    int fd = fh && !ix ? DESCRIPTOR_ARGUMENT(fh, "_Loop::Watch::fd_of") : -1;
    Object *loop = object_of(aTHX_ cv, ST(0), TYPE_LOOP);
    LeHandle handle = handle_of(loop);
    Object *watch = new_object(aTHX_ runtime_of(loop), newSV_type(SVt_PVMG), TYPE_WATCH);
    ST(0) = sv_2mortal(newRV_noinc(referent_of(watch)));
    bool is_usual = find_watch_subs(aTHX_ ax, places, subs) && fd >= 0 && !places[WATCH_KEY_COUNT];
    *callbacks_of(watch) = new_watch_callbacks(aTHX_ subs);
    watch->data = data ? newSVsv_nomg(ST(data)) : NULL;
    watch->watched_handle = fh ? newSVsv_nomg(ST(fh)) : NULL;
    if (LIKELY(is_usual)) {
        status = le_watch_new(runtime_of(watch)->core, owner_of(watch), &handle, fd, subs[WATCH_READ], subs[WATCH_WRITE], subs[WATCH_ERROR]);
    } else {
        if (fh)
            ST(fh) = sv_2mortal(newSViv(fd));
        status = send_watch(aTHX_ watch, &handle, ix, &ST(1), items - 1);
    }
    complete_new(aTHX_ cv, watch, status, handle, library_class(aTHX_ runtime_of(watch), CLASS_WATCH));
    XSRETURN(1);

void
io(...)
  CODE:
    LeHandle handle = 0;
    BEGIN_HOT_METHOD(4, 4);
    int fd = DESCRIPTOR_ARGUMENT(1, "_Loop::Io::_descriptor");
    Object *loop = object_of(aTHX_ cv, ST(0), TYPE_LOOP);
    Runtime *runtime = runtime_of(loop);
    if (!code_of(ST(3)))
        refuse(aTHX_ cv, "callback must be a coderef");
    Object *io = new_object(aTHX_ runtime, newSV_type(SVt_PVMG), TYPE_IO);
    ST(0) = sv_2mortal(newRV_noinc(referent_of(io)));
    *callbacks_of(io) = SvREFCNT_inc_simple_NN(SvRV(ST(3)));
    io->data = newSVsv_nomg(ST(1));
    LeStatus status = le_io_new(runtime->core, owner_of(io), handle_of(loop), fd, bytes_of(aTHX_ ST(2)), &handle);
    complete_new(aTHX_ cv, io, status, handle, library_class(aTHX_ runtime, CLASS_IO));
    XSRETURN(1);

MODULE = Linux::Event    PACKAGE = Linux::Event::_Loop::Watch

void
fh(...)
  CODE:
    BEGIN_METHOD(1, 1);
    SV *handle = object_of(aTHX_ cv, ST(0), TYPE_WATCH)->watched_handle;
    ST(0) = handle ? sv_mortalcopy(handle) : &PL_sv_undef;
    XSRETURN(1);

MODULE = Linux::Event    PACKAGE = Linux::Event::_Loop::Io

void
events(...)
  CODE:
    BEGIN_HOT_METHOD(1, 2);
    Object *io = object_of(aTHX_ cv, ST(0), TYPE_IO);
    Runtime *runtime = runtime_of(io);
    if (items > 1)
        complete(aTHX_ cv, runtime, io, le_io_set_events(runtime->core, handle_of(io), bytes_of(aTHX_ ST(1))));
    SV *events = GIMME_V == G_VOID ? &PL_sv_undef : CALL_CORE(cv, io, "io.events");
    ST(0) = events;
    XSRETURN(1);
