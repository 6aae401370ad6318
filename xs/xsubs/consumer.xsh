MODULE = Linux::Event    PACKAGE = Linux::Event::_Stream::Consumer

# The last five are callbacks, so that a provider's croak leaves the run as any exception does.

SV *
describe_operations(UV address)
  CODE:
    RETVAL = newRV_noinc((SV *)describe_operations(aTHX_ INT2PTR(const les_consumer_ops_v1_t *, address)));
  OUTPUT:
    RETVAL

void
create_context(Object *stream, UV address, SV *provider)
  CODE:
    ENTER;
    Consumer *consumer = new_consumer(aTHX_ stream, address, provider);
    replace_value(aTHX_ &extras_of(stream)->consumer, SvREFCNT_inc(consumer->holder));
    create_context(aTHX_ consumer);
    LEAVE;

# Returns a reference to the holder, for begin_swap.
SV *
create_successor(Object *stream, UV address, SV *provider)
  CODE:
    ENTER;
    Consumer *consumer = new_consumer(aTHX_ stream, address, provider);
    SAVEBOOL(extras_of(stream)->is_creating_successor);
    stream->extras->is_creating_successor = true;
    create_context(aTHX_ consumer);
    RETVAL = newRV_inc(consumer->holder);
    LEAVE;
  OUTPUT:
    RETVAL

# Says whether the present consumer is retained.
bool
begin_swap(Object *stream, SV *successor)
  CODE:
    Extras *extras = extras_of(stream);
    size_t first = runtime_of(stream)->released_count;
    retire_consumer(aTHX_ runtime_of(stream), &extras->successor);
    extras->successor = SvROK(successor) ? SvREFCNT_inc(SvRV(successor)) : NULL;
    extras->is_swapping = true;
    RETVAL = extras->consumer && consumer_in(extras->consumer)->retains > 0;
    release_since(aTHX_ runtime_of(stream), first);
  OUTPUT:
    RETVAL

void
finish_swap(Object *stream)
  CODE:
    Extras *extras = extras_of(stream);
    size_t first = runtime_of(stream)->released_count;
    retire_consumer(aTHX_ runtime_of(stream), &extras->consumer);
    extras->consumer = take_value(&extras->successor);
    extras->is_swapping = false;
    release_since(aTHX_ runtime_of(stream), first);

void
message(Object *stream, SV *frame)
  CODE:
    ENTER;
    Consumer *consumer = enter_provider(aTHX_ stream);
    if (consumer)
        apply_consumer_status(aTHX_ consumer, stream, consumer->operations->message(aTHX_ consumer->context, frame));
    LEAVE;

void
input(Object *stream)
  CODE:
    ENTER;
    Consumer *consumer = enter_provider(aTHX_ stream);
    if (consumer) {
        Runtime *runtime = runtime_of(stream);
        LeBytes bytes = le_consumer_input(runtime->core, handle_of(stream));
        size_t consumed = 0;
        int status = consumer->operations->input(aTHX_ consumer->context, (const char *)bytes.start, bytes.length, &consumed);
        if (consumed > bytes.length)
            croak("native consumer %s consumed more bytes than it was given", consumer->operations->name);
        complete(aTHX_ cv, runtime, stream, le_consumer_took(runtime->core, handle_of(stream), consumed));
        apply_consumer_status(aTHX_ consumer, stream, status);
    }
    LEAVE;

void
flush(Object *stream)
  CODE:
    ENTER;
    Consumer *consumer = enter_provider(aTHX_ stream);
    if (consumer) {
        int status = consumer->operations->flush(aTHX_ consumer->context);
        if (status == LES_CONSUMER_CONTINUE && host_of(consumer))
            CALL_CORE(cv, stream, "consumer.unpause");
        apply_consumer_status(aTHX_ consumer, stream, status);
    }
    LEAVE;

void
event(Object *stream, U32 code, int error, const char *text)
  CODE:
    ENTER;
    Consumer *consumer = enter_provider(aTHX_ stream);
    if (consumer)
        consumer->operations->event(aTHX_ consumer->context, code, error, text);
    LEAVE;
